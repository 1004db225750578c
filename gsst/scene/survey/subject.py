"""What a capture is of: the thing that someone walked round, as against its surroundings and the sky."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.paths import level_axes
from gsst.scene.survey.cloud import Cloud, connected
from gsst.scene.survey.up import correlation, find_ground

_RADII = 0.04 * 1.2 ** torch.arange(22)


@dataclass(frozen=True)
class Subject:
    points: Tensor  # [S, 3]
    share: float  # of the scene's fine detail
    grounded: bool  # without ground under it, it may be just a dense part of something else


def find_subject(cloud: Cloud, up: Tensor) -> Subject | None:
    """An upright cylinder full of fine Gaussians, with open ground round it and the scene on most sides."""
    ground, plan = find_ground(cloud, up), cloud.points @ level_axes(up).T
    rise = cloud.points @ up - ground.height
    raised = (rise > ground.thickness) | (not ground.exists)
    if raised.sum() < 12 or not (ground.exists or is_unbounded(cloud)):
        return None
    # The smallest Gaussians are those that the cameras came nearest to.
    fineness = normalize((cloud.log_sizes.median() - cloud.log_sizes).exp().clamp(0.2, 4), p=1, dim=0)
    spots, weights = plan[raised], fineness[raised]

    centers = spots[:: len(spots) // 64 + 1].repeat(3, 1)
    reach = torch.tensor([0.2, 0.45, 1.0]).repeat_interleave(len(centers) // 3)[:, None]
    for _ in range(4):  # each moves to the middle of the clump that it is in
        centers = normalize((torch.cdist(centers, spots) < reach) * weights, p=1, dim=1) @ spots

    rings = torch.bucketize(torch.cdist(centers, spots), _RADII)
    within = (
        torch.zeros(len(centers), len(_RADII) + 1).scatter_add(1, rings, weights.expand_as(rings)).cumsum(1)
    )
    inner, moat, radii = (
        within[:, :-5],
        within[:, 4:-1] - within[:, :-5],
        _RADII[:-4],
    )  # the moat is twice as wide
    is_surrounded = 2.5 * radii < surrounded_to(centers, plan)[:, None]
    scores = (inner - 1.5 * moat) * is_surrounded
    row, column = divmod(int((scores / radii**0.3).argmax()), len(radii))
    if scores[row, column] < 0.025:
        return None
    reach = (plan - centers[row]).norm(dim=1) / radii[column]
    clump = raised & (reach <= 1.2)
    clump &= torch.cdist(cloud.points, without_outliers(cloud.points[clump], 1.5)).amin(1) < 1e-3

    # The clump may be just a hand or a branch. What it is joined to belongs to the subject too.
    body, clear = clump.clone(), clump | (rise > 3 * ground.thickness) | (not ground.exists)
    body[clear] = connected(cloud.points[clear], clump[clear], max(0.3 * radii[column].item(), 0.06))
    if 1.5 * reach[body].max() * radii[column] > surrounded_to(centers[row, None], plan)[0]:
        if body.float().mean() > 0.6 and not is_unbounded(cloud):
            return None  # It is the whole scene: an object, on a plinth at most.
        body &= reach <= 2  # It touches its surroundings.
    footing = ~raised & (reach <= 0.5) & (rise > -3 * ground.thickness)
    return Subject(cloud.points[body | footing], inner[row, column].item(), ground.exists)


def surrounded_to(centers: Tensor, plan: Tensor) -> Tensor:
    """[C] how far from each centre [C, 2] the points [P, 2] reach, in at least nine of twelve directions."""
    offsets = plan - centers[:, None]
    sectors = (torch.atan2(offsets[..., 1], offsets[..., 0]) * 6 / math.pi).floor().long() % 12
    distances, strays = offsets.norm(dim=-1), min(len(plan), 3 + len(plan) // 600)
    reaches = [(distances * (sectors == sector)).topk(strays).values[:, -1] for sector in range(12)]
    return torch.stack(reaches, 1).kthvalue(4).values


def without_outliers(points: Tensor, gap: float = 2.0) -> Tensor:
    """Drops what lies beyond the first empty shell whose outer radius is `gap` times its inner one."""
    radii, order = (points - points.median(0).values).norm(dim=1).sort()
    step, start = len(radii) // 200 + 1, len(radii) * 6 // 10
    jumps = (radii[start + step :] > gap * radii[start:-step]).nonzero()
    if not len(jumps):
        return points
    return points[order[radii <= 1.15 * radii[start + int(jumps[0])]]]


def is_unbounded(cloud: Cloud) -> bool:
    """Whether the scene trails off into ever coarser Gaussians, so that it has no outside to be seen from."""
    distances = (cloud.points.norm(dim=1, keepdim=True) + 0.5).log()
    extent = without_outliers(cloud.points).norm(dim=1).quantile(0.98)
    return bool(extent > 3.5 and correlation(distances, cloud.log_sizes) > 0.3)
