"""Splitting Gaussians that are too large to carry a stroke."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from gsst.scene.splats import Splats

_OFFSET = 0.75  # of each half from the middle, in standard deviations
_NARROWING = (1 - _OFFSET**2) ** 0.5  # so that the two halves have the variance of the whole
_MOST_HALVINGS = 10
_MOST_LENGTHS = 3.0  # log of the factor by which a needle counts as larger than it is


def choose_halvings(splats: Splats, areas: Tensor, budget: int) -> Tensor:
    """[N] how often to halve each Gaussian, given the most strokes' `areas` that it fills in any view.

    A needle fills little, but shows as a scratch once it has a colour of its own, so it counts by its length.
    """
    longest, middle, _ = splats.log_scales.sort(dim=1, descending=True).values.unbind(dim=1)
    return plan_halvings(areas * (longest - middle).clamp(max=_MOST_LENGTHS).exp(), budget)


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
