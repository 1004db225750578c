"""Depth as a grey surface under a low light, in which a network sees shape and no paint."""

import torch
from torch import Tensor

from gsst.metrics.pixels import interior
from gsst.metrics.shots import Shot
from gsst.metrics.style import halved, with_height

STYLE_DEPTH_HEIGHTS = (2 / 3, 1, 3 / 2)
"""The heights at which the style's surface is searched, over a lit view's. Relief may be of any size."""

_TYPICAL_SLOPE = 0.5
_LEAST_SLOPE = 0.02  # About one degree. A flatter surface looks flat, and is not made steeper.


def lit(heights: Tensor, solid: Tensor) -> Tensor:
    """[H, W] in 0..1, lit from the top left. Level parts, and those outside `solid`, are 0.5.

    `heights` are towards the viewer, in pixels. A style's depth has no unit, so each surface is first
    scaled to the same median slope.
    """
    inner = interior(solid)
    slopes = torch.where(inner, torch.stack(torch.gradient(heights)), 0)
    if inner.any():
        slopes *= _TYPICAL_SLOPE / slopes.norm(dim=0)[inner].median().clamp(min=_LEAST_SLOPE)
    facing = slopes.sum(0) / (2 + 2 * slopes.square().sum(0)).sqrt()  # the normal's cosine with the light
    return (1 + facing) / 2


def lit_view(shot: Shot) -> Tensor:
    """[H // 2, W // 2]."""
    planes = torch.stack([shot.depth.clamp(min=1e-12).log(), shot.covered.float()], dim=2)
    log_depth, cover = halved(planes).unbind(2)
    # A pixel is depth / focal wide, so a step in log-depth times the focal length is a step in pixels.
    return lit(-log_depth * shot.camera.Ks[0, 0, 0] / 2, cover == 1)


def lit_style(depth: Tensor, height: int, narrowest: int) -> Tensor:
    """`depth` is [H, W] in 0..1, bright where near, and is taken to be as deep as it is high."""
    heights = height * with_height(depth[..., None], height, narrowest)[..., 0]
    return lit(heights, torch.ones_like(heights, dtype=torch.bool))
