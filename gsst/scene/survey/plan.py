"""From places where cameras could stand to the ones that are used."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.errors import GsstError
from gsst.scene.cameras import Cameras
from gsst.scene.paths import look_at
from gsst.scene.render import render
from gsst.scene.survey.cloud import NEAR, Cloud

PROBE_SIDE = 64


def even_samples(count: int, dimensions: int) -> Tensor:
    """[dimensions, count] in 0..1, starting at one half; any prefix is even (Roberts' sequence)."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    steps = ratio ** -torch.arange(1, dimensions + 1, dtype=torch.float64)
    return ((0.5 + steps[:, None] * torch.arange(count)) % 1).float()


@dataclass(frozen=True)
class Lens:
    spread: float  # tangent of half the angle of view, on the long side
    portrait: bool = False

    @property
    def tangents(self) -> Tensor:
        """Of half the horizontal and vertical angles of view."""
        return self.spread * torch.tensor([0.75, 1.0] if self.portrait else [1.0, 0.75])

    def cameras(self, eyes: Tensor, targets: Tensor, up: Tensor, long_side: int = PROBE_SIDE) -> Cameras:
        size = (long_side, max(1, round(0.75 * long_side)))
        return look_at(eyes, targets, up, long_side / 2 / self.spread, size[::-1] if self.portrait else size)


@dataclass(frozen=True)
class Plan:
    """Candidate views, in the cloud's units. The first `regular` are a pattern; the rest fill gaps."""

    eyes: Tensor  # [C, 3]
    targets: Tensor  # [C, 3]
    clearances: Tensor  # [C] a view is blocked if its middle shows anything nearer
    regular: int
    lens: Lens
    up: Tensor
    least_cover: float  # a view is no use if the scene fills less of its frame


@dataclass(frozen=True)
class Appetite:
    """When to stop adding views, unless the user gave their number."""

    most: int
    least_gain: float  # the share of the cloud that a further view must show


def blocked(depth: Tensor, clearances: Tensor) -> Tensor:
    """[C] whether much of the middle of each depth image [C, H, W] is nearer than it should be."""
    height, width = depth.shape[1:]
    middle = depth[:, height // 5 : -height // 4, width // 4 : -width // 4]
    return (middle < clearances[:, None, None]).float().mean((1, 2)) > 0.25


def select_views(cloud: Cloud, plan: Plan, count: int | None, appetite: Appetite) -> list[int]:
    """The usable regular views, then one by one the view that shows most of what is still unseen.

    The best portrait of the scene among them comes first.
    """
    cameras = plan.lens.cameras(plan.eyes, plan.targets, plan.up)
    depth, alpha = cloud.probe(cameras)
    cover = alpha.mean((1, 2))
    usable = ~blocked(depth, plan.clearances) & (cover >= min(plan.least_cover, 0.5 * cover.max().item()))
    if not cover.any():
        raise GsstError("No view shows anything of the scene. Try another --layout, or give --cameras.")
    if usable.sum() < min(count or 4, len(usable)):  # a poor view is better than none
        usable[(usable + cover / 2).topk(min(count or 4, len(usable))).indices] = True
    views = usable.nonzero()[:, 0].tolist()

    credits = cloud.visibility(cameras[views])
    worth = normalize(
        cloud.tracer_shares**0.7, p=1, dim=0
    )  # far land and bare walls count for more than their few Gaussians

    chosen = [row for row, view in enumerate(views) if view < plan.regular][:count]
    covered = credits[chosen].amax(0) if chosen else torch.zeros_like(worth)
    while len(chosen) < min(count or appetite.most, len(views)):
        gains = (credits - covered).clamp(min=0) @ worth
        gains[chosen] = -1
        if count is None and chosen and gains.max() < appetite.least_gain:
            break
        chosen.append(int(gains.argmax()))
        covered = covered.maximum(credits[chosen[-1]])

    # The front of a thing has more Gaussians than its side, whose outline may be the sharper.
    appeal = (
        _appeal(cloud, plan, [views[row] for row in chosen]) * (credits[chosen] @ cloud.tracer_shares) ** 2
    )
    portrait = chosen[int(appeal.argmax())]
    return [views[row] for row in sorted(chosen, key=lambda row: row != portrait)]


def _appeal(cloud: Cloud, plan: Plan, views: list[int]) -> Tensor:
    """[V] high for a regular, level view with much detail in its middle."""
    cameras = plan.lens.cameras(plan.eyes[views], plan.targets[views], plan.up, 2 * PROBE_SIDE)
    grey = render(cloud.proxy, cameras, near=NEAR).color.nan_to_num().clamp(0, 1).mean(-1)
    height, width = grey.shape[1:]
    middle = grey[:, height // 6 : -height // 3, width // 4 : -width // 4]
    detail = middle.diff(dim=1).abs().mean((1, 2)) + middle.diff(dim=2).abs().mean((1, 2))
    level = 1 - (cameras.viewmats[:, 2, :3] @ plan.up).square()
    return detail * level**3 * (torch.tensor(views) < plan.regular)
