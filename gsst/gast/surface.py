"""A surface as a picture: its slopes, lit from one side.

Depth itself shows the network little but an object's outline and the slant of the ground. Slopes show a bump
the same on an object as on a far wall, whatever the scene's range of depth.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.pictures import blur

LAMPS = ("lit from the left", "lit from the right")
"""The two modalities. A lamp shows no slope across its light, so steps take them in turn."""

_RELIEF_RADIUS = 12  # pixels of the network's input; a slope that goes on for longer is no relief
_LEAST_RELIEF = 0.025  # of a depth picture's range: with less it is mostly a ramp
_SAME = 0.97  # the correlation from which a depth is only the brightness
_SOLID_SLOPE, _FLAT_SLOPE = 3.0, 0.7  # root mean square, of a picture of things and of a painting's strokes


def lit_surface(heights: Tensor, lamp: int, solid: Tensor | None = None) -> Tensor:
    """[H, W] from heights [H, W] in pixels. `solid` [H, W] in 0..1 says where there is a surface."""
    down, across = _slopes(heights)
    slopes = down - across if lamp else down + across
    if solid is not None:
        slopes = slopes * -functional.max_pool2d(-solid[None], 3, 1, 1)[0]
    return 0.5 + 0.5 * (0.5**0.5 * slopes).tanh()


def roughness(heights: Tensor, solid: Tensor) -> Tensor:
    """How much a surface bends from pixel to pixel, as fur does. A cliff costs little more than a step."""
    around = heights[1:-1, :-2] + heights[1:-1, 2:] + heights[:-2, 1:-1] + heights[2:, 1:-1]
    return (solid[1:-1, 1:-1] * (around - 4 * heights[1:-1, 1:-1]).abs().log1p()).mean()


def solidity(depth: Tensor, tones: Tensor) -> float:
    """From 0 for a flat painting to 1 for a picture of things, given its depth in 0..1 and its brightness.

    A depth model sees a painting as a smooth ramp, and a relief of its brightness is no more than a guess.
    """
    margin = min(2 * _RELIEF_RADIUS, min(depth.shape) // 4)  # a blur bends a ramp at the picture's edge
    pair = torch.stack([blur(depth, 2), blur(tones, 2)])
    relief = (pair - blur(blur(pair, _RELIEF_RADIUS), _RELIEF_RADIUS))[:, margin:-margin, margin:-margin]
    if relief.flatten(1).corrcoef()[0, 1] > _SAME:
        return 0.0
    return float((2 * relief[0].std() / _LEAST_RELIEF - 1).clamp(0, 1))


def style_heights(depth: Tensor, tones: Tensor, solid: float) -> Tensor:
    """[H, W] in pixels. As far as a style is not `solid`, its light paint stands proud of its dark."""

    def unit(heights: Tensor) -> Tensor:
        return heights / _slopes(heights).square().mean().sqrt().clamp(min=1e-3)

    return _SOLID_SLOPE * solid * unit(depth) + _FLAT_SLOPE * (1 - solid) * unit(blur(tones, 1))


def _slopes(heights: Tensor) -> Tensor:
    padded = functional.pad(heights[None], (1, 1, 1, 1), mode="replicate")[0]
    return torch.stack([padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]]) / 2
