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
    """How far the local correlation of two pictures' brightness [H, W] falls short of 1, over several octaves.

    It counts where `original` has contrast, as judged by the `spread` of the style's brightness. A
    correlation leaves the paint free to choose its own colours and contrast, and its shortfall is squared, so
    that a stroke across a line costs little and a lost line much.
    """
    losses, floor = [], (K("floor", 0.05) * spread) ** 2
    for share in K("octaves", [1, 1, 1, 1]):
        now, before = _band(tones), _band(original)
        shared, own = blur(torch.stack([now * before, now.square()]), _WINDOW)
        wanted = blur(before.square(), _WINDOW)
        correlation = shared / ((own + floor) * (wanted + 1e-6)).sqrt()
        counts = weights * (wanted / (wanted + K("contrast", 0.02) ** 2 + K("surround", 1) * blur(wanted, 14))) ** K("power", 2)
        losses.append(share * (counts * (1 - correlation).square()).mean())
        if min(tones.shape) < 2 * _LEAST_SIDE:
            break
        tones, original, weights = (shrink(each, 2) for each in (tones, original, weights))
    return torch.stack(losses).sum() / _OCTAVES
