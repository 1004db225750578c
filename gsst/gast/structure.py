"""Keeping the subject: where the input has lines and features, light and dark must fall as they did."""

import torch
from torch import Tensor

from gsst.gast.knobs import K
from gsst.gast.pictures import blur, shrink

_OCTAVES = 4
_WINDOW = 3  # radius, in pixels of each octave
_LEAST_SIDE = 4


def _band(planes: Tensor) -> Tensor:
    return planes - blur(planes, 2)


def _weight(variance: Tensor, contrast: float | Tensor) -> Tensor:
    return variance / (variance + contrast**2)


def salience(tones: Tensor) -> Tensor:
    """[H, W] in 0..1: how much fine detail a picture's brightness has around each pixel."""
    return _weight(blur(_band(tones).square(), _WINDOW), 0.04)


def structure_loss(tones: Tensor, original: Tensor, weights: Tensor, spread: Tensor) -> Tensor:
    """One minus the local correlation of two pictures' brightness [H, W], over several octaves.

    It counts where `original` has contrast, as judged by the `spread` of the style's brightness. A
    correlation leaves the paint free to choose its own colours and contrast.
    """
    planes, losses = torch.stack([tones, original, weights], dim=-1), []
    octaves = K("octaves", [1, 1, 1, 1])
    for share in octaves:
        if share:
            now, before = _band(planes.permute(2, 0, 1)[:2])
            before = before.detach()
            shared, own, wanted = blur(torch.stack([now * before, now.square(), before.square()]), _WINDOW)
            wanted = wanted.detach()
            floor = (K("floor", 0.05) * spread) ** 2
            correlation = (shared + floor) / ((own + floor) * (wanted + floor)).sqrt()
            counts = planes[..., 2].detach() * _weight(wanted, K("contrast", 0.2) * spread) ** K("power", 1)
            error = 1 - correlation
            if K("square", 0):
                error = error.square()
            losses.append(share * (counts * error).mean())
        if min(planes.shape[:2]) < 2 * _LEAST_SIDE:
            break
        planes = shrink(planes, 2)
    return torch.stack(losses).sum() / 4
