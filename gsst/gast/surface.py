"""A surface as a picture: its small slopes, lit from three sides by a red, a green and a blue lamp.

Depth itself shows the network little but an object's outline and the slant of the ground. Slopes show a bump
the same on an object as on a far wall, whatever the scene's range of depth.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.knobs import K
from gsst.gast.pictures import blur

_SLANT_RADIUS = 12  # pixels of the network's input; a slope that goes on for longer is no relief
_LEAST_RELIEF = 0.03  # of a depth picture's range: with less it is mostly a ramp
_BRIGHTNESS_RELIEF = 0.5


def lit_surface(heights: Tensor, solid: Tensor | None = None) -> Tensor:
    """[H, W, 3] from heights [H, W] in pixels. `solid` [H, W] in 0..1 says where there is a surface."""
    slopes = _slopes(heights)
    if solid is not None:
        slopes = slopes * -functional.max_pool2d(-solid[None], 3, 1, 1)
    slopes = slopes - blur(slopes.detach().clamp(-2, 2), _SLANT_RADIUS) * (1 if solid is None else solid) * K(
        "slant", 1
    )
    down, across = slopes
    if K("grey", 0):
        return 0.5 + 0.5 * (0.707 * (down + across)).tanh()
    lamps = [0.707 * (down + across), 0.259 * down - 0.966 * across, 0.259 * across - 0.966 * down]
    return 0.5 + 0.5 * torch.stack(lamps, dim=-1).tanh()


def style_heights(depth: Tensor, tones: Tensor) -> Tensor:
    """[H, W] in pixels, from a style's depth in 0..1 and its brightness, at the size that it is matched at.

    The depth of a flat painting is a smooth ramp. As far as that is so, light paint stands proud of dark.
    """

    def unit(heights: Tensor) -> Tensor:
        return heights / _slopes(heights).square().mean().sqrt().clamp(min=1e-3)

    smooth = blur(blur(depth, _SLANT_RADIUS), _SLANT_RADIUS)
    margin = min(_SLANT_RADIUS, min(depth.shape) // 4)  # a blur bends a ramp at the picture's edge
    relief = (depth - smooth)[margin : -margin or None, margin : -margin or None].std()
    share = (2 * relief / _LEAST_RELIEF - 1).clamp(0, 1)
    return K("steep", 1.5) * (share * unit(depth) + (1 - share) * _BRIGHTNESS_RELIEF * unit(blur(tones, 1)))


def _slopes(heights: Tensor) -> Tensor:
    padded = functional.pad(heights[None], (1, 1, 1, 1), mode="replicate")[0]
    return torch.stack([padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]]) / 2
