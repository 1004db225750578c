"""The 3D style loss: statistics over voxels, so that a surface counts once however often it is seen."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from gsst.ops.dispatch import widened
from gsst.ops.voxel import group_voxels

VOXEL_SIZE = 0.002  # at full resolution
VARIANCE_EPSILON = 1e-5


def voxel_style_loss(
    rendered_levels: Sequence[Tensor],
    style_levels: Sequence[Tensor],
    points: Tensor,
    logits: Tensor,
    level_weights: Sequence[float] | Tensor,
    mask: Tensor | None = None,
    voxel_size: float = VOXEL_SIZE,
) -> Tensor:
    """The sum, over scenes and weighted levels, of the distance between voxel and style statistics.

    Each level has rendered features [B, V, C, r, s] and style features [B or 1, C, r', s']. `points` is
    [B, V, H, W, 3]; `logits` and `mask` are [B, V, H, W]. Differentiable in the features and the logits.
    A scene with no valid point adds nothing.
    """
    if (
        points.dim() != 5
        or points.shape != (*logits.shape, 3)
        or (mask is not None and mask.shape != logits.shape)
    ):
        raise ValueError(
            "Expected points [B, V, H, W, 3], and logits and mask [B, V, H, W], but got "
            f"{[None if tensor is None else list(tensor.shape) for tensor in (points, logits, mask)]}"
        )
    height, width = logits.shape[2:]
    total = torch.zeros((), device=points.device)
    for rendered, style, weight in zip(rendered_levels, style_levels, level_weights, strict=True):
        if (
            rendered.dim() != 5
            or rendered.shape[:2] != points.shape[:2]
            or style.shape[:-2] not in ((len(rendered), rendered.shape[2]), (1, rendered.shape[2]))
        ):
            raise ValueError(
                f"Expected rendered features [{len(points)}, {points.shape[1]}, C, r, s] and style features "
                f"[{len(points)}, C, r', s'], but got {list(rendered.shape)} and {list(style.shape)}"
            )
        rows, columns = rendered.shape[-2:]
        row = _centres(rows, height, points.device)[:, None]
        column = _centres(columns, width, points.device)
        level_logits = interpolate(widened(logits), (rows, columns), mode="bilinear")
        size = voxel_size * math.sqrt(height * width / (rows * columns))
        style_variances, style_means = torch.var_mean(
            widened(style), (2, 3), correction=style[0, 0].numel() > 1
        )
        for scene, maps in enumerate(rendered):
            valid = None if mask is None else mask[scene][:, row, column].flatten()
            places = points[scene][:, row, column].flatten(0, 2)
            voxels = group_voxels(places, level_logits[scene].flatten(), size, valid, with_index=False)
            mean, variance = voxels.stats(maps.flatten(2).transpose(1, 2))
            own = scene % len(style)
            distance = statistics_distance(mean, variance, style_means[own], style_variances[own])
            total = total + weight * distance * (voxels.count > 0)
    return total


def statistics_distance(mean: Tensor, variance: Tensor, style_mean: Tensor, style_variance: Tensor) -> Tensor:
    """The mean over channels of the squared differences of means and of standard deviations."""
    deviations = (variance + VARIANCE_EPSILON).sqrt() - (style_variance + VARIANCE_EPSILON).sqrt()
    return ((mean - style_mean).square() + deviations.square()).mean(-1)


def _centres(cells: int, pixels: int, device: torch.device) -> Tensor:
    """The pixel at the centre of each cell of a coarser grid."""
    return (2 * torch.arange(cells, device=device) + 1) * pixels // (2 * cells)
