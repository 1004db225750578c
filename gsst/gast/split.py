"""Splitting Gaussians that are too large to carry a stroke."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.knobs import K
from gsst.gast.sightings import Sightings
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.scene.visibility import view_weights

_OFFSET = 0.75  # of each half from the middle, in standard deviations
_NARROWING = (1 - _OFFSET**2) ** 0.5  # so that the two halves have the variance of the whole
_MOST_HALVINGS = 10
_TRIALS = 3
_MOST_GROWTH = 1.2  # of what a Gaussian shows, once it is in pieces


def choose_halvings(
    splats: Splats,
    fineness: Tensor,
    budget: int,
    stroke_area: float,
    cameras: Cameras,
    near: float,
    seen: Sightings,
) -> Tensor:
    """[N] how often to halve each Gaussian so that it fills at most `stroke_area` pixels of any view.

    A Gaussian is sorted by its centre, so a large one can lie through an object and yet be drawn behind it.
    Its pieces would be drawn in front, as haze. So each plan is tried, and any that shows more stays whole.
    """
    shown, largest = seen.total, seen.largest
    areas = largest * fineness / stroke_area
    longest, middle, _ = splats.log_scales.sort(dim=1, descending=True).values.unbind(dim=1)
    areas *= (K("needle", 1) * (longest - middle).clamp(max=3)).exp()
    if not K("trials", 0):
        return plan_halvings(areas, budget)
    for _ in range(_TRIALS):
        halvings = plan_halvings(areas, budget)
        pieces, parents = split(splats, halvings)
        now_shown = torch.zeros_like(shown).index_add_(0, parents, _shown(pieces, cameras, near)[0])
        intruding = (now_shown > _MOST_GROWTH * shown) & (halvings > 0)
        areas[intruding], halvings[intruding] = 0, 0
        if not intruding.any():
            break
    return halvings


def _shown(splats: Splats, cameras: Cameras, near: float) -> tuple[Tensor, Tensor]:
    """[N] the pixels that each Gaussian fills in all the views together, and in the one that shows most."""
    total = largest = torch.zeros_like(splats.opacity_logits)
    for view in range(len(cameras)):
        weights = view_weights(splats, cameras[view], near)
        total, largest = total + weights, largest.maximum(weights)
    return total, largest


def plan_halvings(areas: Tensor, budget: int) -> Tensor:
    """[N] how often to halve each Gaussian, to bring `areas` under 1 or as near to it as `budget` allows."""
    sizes = areas.log2()

    def halvings(limit: float) -> Tensor:
        return (sizes - limit).ceil().clamp(0, _MOST_HALVINGS).long()

    def fits(limit: float) -> bool:
        return int((2 ** halvings(limit) - 1).sum()) <= budget

    low, high = 0.0, 0.0 if fits(0) else float(sizes.max())
    while high - low > 1 / 64:
        middle = (low + high) / 2
        low, high = (low, middle) if fits(middle) else (middle, high)
    return halvings(high)


def split(splats: Splats, halvings: Tensor) -> tuple[Splats, Tensor]:
    """The pieces, and the row that each came from. Every row keeps its place; new ones follow the last."""
    rows = halvings.nonzero()[:, 0]
    pieces, parents = splats[rows], rows
    for done in range(int(halvings.max())):
        chosen = (halvings[parents] > done).nonzero()[:, 0]
        first, second = _halve(pieces[chosen])
        pieces = _join(pieces, chosen, first, second)
        parents = torch.cat([parents, parents[chosen]])
    every_row = torch.arange(len(splats), device=splats.device)
    joined = _join(splats, rows, pieces[: len(rows)], pieces[len(rows) :])
    return joined, torch.cat([every_row, parents[len(rows) :]])


def _join(splats: Splats, rows: Tensor, replacements: Splats, additions: Splats) -> Splats:
    joined = Splats.concatenate([splats, additions])
    for name, tensor in joined.tensors().items():
        tensor[rows] = getattr(replacements, name)
    return joined


def _halve(splats: Splats) -> tuple[Splats, Splats]:
    """Two Gaussians along the longest axis that together look like the one. It needs unit quaternions."""
    longest, index = splats.log_scales.max(dim=1)
    axis = functional.one_hot(index, 3).float()
    w, xyz = splats.quats[:, :1], splats.quats[:, 1:]
    direction = axis + 2 * torch.linalg.cross(xyz, torch.linalg.cross(xyz, axis) + w * axis)
    offset = direction * (_OFFSET * longest.exp())[:, None]
    # The halves share out the optical depth, -log(1 - alpha), summed over the footprint. That sum is the
    # area times the opacity's dilogarithm, which x / (1 - 0.36 x) follows to 5%.
    opacities = splats.opacity_logits.sigmoid()
    optical_depth = opacities / (1 - 0.36 * opacities) / (2 * _NARROWING)
    half = replace(
        splats,
        log_scales=splats.log_scales + axis * torch.tensor(_NARROWING).log(),
        opacity_logits=(optical_depth / (1 + 0.36 * optical_depth)).logit(eps=1e-7),
    )
    return replace(half, means=splats.means - offset), replace(half, means=splats.means + offset)
