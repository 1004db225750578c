"""Keeping the subject: where the input has lines and features, light and dark must fall as they did."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gsst.gast.pictures import blur, resize, shrink

_OCTAVE_WEIGHTS = (0.5, 0.25, 0.15, 0.1)
_BAND, _WINDOW, _SURROUND = 2, 3, 14  # radii, in pixels of each octave
_LEAST_SIDE = 4
_GAMMA = 0.65  # The eye sees lines in shadow too.
_LINE, _FEATURE = 0.014, 0.022  # the contrasts that count half: in a line's own octave, and two above it
_FAINTEST = 0.04  # of the style's contrast; a painted line that is fainter counts as lost
_WASHED_OUT = 1.6  # and so does one that is fainter than this times the input's, times the style's contrast


def salience(tones: Tensor) -> Tensor:
    """[H, W] in 0..1: how much fine detail a picture's brightness has around each pixel."""
    variance = blur((tones - blur(tones, _BAND)).square(), _WINDOW)
    return variance / (variance + 0.04**2)


@dataclass(frozen=True)
class _Octave:
    cover: Tensor  # alpha over its own blur
    band: Tensor
    variance: Tensor
    weights: Tensor


class Structure:
    """The lines that a painter would keep, from the input's brightness, its alpha and weights, each [H, W].

    A line counts as far as it stands out from its surroundings and belongs to some larger feature. So an eye
    or a letter counts, and grass hardly does. Nor does an outline, whose contrast is the background's doing.
    """

    def __init__(self, tones: Tensor, alpha: Tensor, weights: Tensor) -> None:
        self._alpha, levels = alpha, []
        tones = alpha * (tones + 0.02) ** _GAMMA
        for share in _OCTAVE_WEIGHTS:
            cover = alpha / blur(alpha, _BAND).clamp(min=1e-3)
            band = tones - cover * blur(tones, _BAND)
            levels.append(_Octave(cover, band, blur(band.square(), _WINDOW), share / band.numel() * weights))
            if min(tones.shape) < 2 * _LEAST_SIDE:
                break
            tones, alpha, weights = (shrink(each, 2) for each in (tones, alpha, weights))

        counts = []
        for index, level in enumerate(levels):
            height, width = level.band.shape
            coarse = resize(levels[min(index + 2, len(levels) - 1)].variance, (width, height))
            around = _LINE**2 + blur(level.variance, _SURROUND)
            counts.append(
                level.variance / (level.variance + around) * (coarse / (coarse + _FEATURE**2)).square()
            )
        self._octaves = [
            _Octave(level.cover, level.band, level.variance + 1e-6, level.weights * count)
            for level, count in zip(levels, counts, strict=True)
        ]
        self.plainness = (1 - 5 * blur(counts[0], 2 * _WINDOW)).clamp(min=0)
        """[H, W] in 0..1: 1 where there is nothing to keep."""

    def loss(self, tones: Tensor, contrast: Tensor) -> Tensor:
        """How far the local correlation with `tones` falls short of 1. `contrast` is the style's.

        A correlation leaves the paint free to choose its colours. The shortfall is squared, so that a stroke
        across a line costs little and a lost line much.
        """
        losses, tones = [], self._alpha * tones
        for index, octave in enumerate(self._octaves):
            tones = shrink(tones, 2) if index else tones
            band = tones - octave.cover * blur(tones, _BAND)
            shared, own = blur(torch.stack([band * octave.band, band.square()]), _WINDOW)
            floor = contrast.square() * (_FAINTEST**2 + _WASHED_OUT**2 * octave.variance)
            correlation = shared * ((own + floor) * octave.variance).rsqrt()
            losses.append((octave.weights * (1 - correlation).square()).sum())
        return torch.stack(losses).sum()
