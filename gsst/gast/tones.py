"""A colour match that works by brightness, and takes its hues from colours that the target really has."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.colors import ColorMap, Palette
from gsst.networks.depth import LUMINANCE

_NODES = 17  # along each side of the table
_RANKS = 33
_HISTOGRAM_SHARE = 0.5  # the rest of the tone curve is a straight line, so no range of tones is flattened
_TONE_WIDTH = 0.08  # of the band of brightness over which hue is averaged
_MOST_HUE_GAIN = 2.0
_SNAP_WIDTH = 0.06


def brightness(colors: Tensor) -> Tensor:
    """[...] from [..., 3]."""
    red, green, blue = colors.unbind(dim=-1)
    return LUMINANCE[0] * red + LUMINANCE[1] * green + LUMINANCE[2] * blue


@dataclass(frozen=True)
class ToneMap:
    """A table of colours, read by trilinear interpolation."""

    table: Tensor  # [red, green, blue, 3]

    @staticmethod
    def between(source: Palette, target: Palette) -> "ToneMap":
        nodes = torch.cartesian_prod(*[torch.linspace(0, 1, _NODES)] * 3)
        own, wanted = source.samples, target.samples
        tones = _tone_curve(brightness(nodes), brightness(own), brightness(wanted))

        # Hue is the target's usual one at the new brightness, plus how the colour differed from the source's.
        own_spread, wanted_spread = (Palette.of(_unusual_hue(each, each)) for each in (own, wanted))
        matrix = ColorMap.between(own_spread, wanted_spread, floor=1e-5).matrix.float()
        left, gains, right = torch.linalg.svd(matrix)
        hues = (
            _usual_hue(tones, wanted)
            + _unusual_hue(nodes, own) @ (left * gains.clamp(max=_MOST_HUE_GAIN) @ right).T
        )
        for _ in range(2):
            hues = _kernel_mean(tones[:, None] + hues, wanted, _hue(wanted), _SNAP_WIDTH)

        # Where a hue does not fit at this brightness, it gives way: clipping would flatten the shading.
        room = torch.where(hues > 0, 1 - tones[:, None], tones[:, None]) / hues.abs().clamp(min=1e-6)
        colors = tones[:, None] + hues * room.amin(dim=1, keepdim=True).clamp(max=1)
        return ToneMap(colors.view(_NODES, _NODES, _NODES, 3))

    def __call__(self, colors: Tensor) -> Tensor:
        table = self.table.to(colors).permute(3, 2, 1, 0)[None]
        places = 2 * colors.reshape(1, 1, 1, -1, 3) - 1
        found = functional.grid_sample(table, places, padding_mode="border", align_corners=True)
        return found.view(3, -1).T.reshape(colors.shape)

    def linear(self, differences: Tensor) -> Tensor:
        """Higher harmonics keep their brightness alone, since their hues belong to the old colours."""
        return brightness(differences)[..., None].expand_as(differences)


def _tone_curve(tones: Tensor, own: Tensor, wanted: Tensor) -> Tensor:
    """Rises throughout, and stays within the wanted tones."""
    ranks = torch.linspace(0.01, 0.99, _RANKS)
    low, high = own.quantile(ranks[[0, -1]]).tolist()
    wanted = wanted.quantile(ranks)
    # The rank of each tone. Blurred, since a scene of one tone would otherwise give its noise all the range.
    # A rare tone counts for more, so that a small face on a dark coat keeps a range of its own.
    shares = ((own[:, None] - own) / 0.05).square().neg().exp().sum(dim=1).pow(-0.6)
    rank = ((tones[:, None] - own) / 0.015).sigmoid() @ (shares / shares.sum()) * (_RANKS - 1)
    below = rank.floor().clamp(max=_RANKS - 2).long()
    matched = wanted[below].lerp(wanted[below + 1], rank - below)
    place = 0.5 + 0.5 * (2.4 * (tones - (low + high) / 2) / max(high - low, 0.3)).tanh()
    return wanted[0].lerp(wanted[-1], place).lerp(matched, _HISTOGRAM_SHARE)


def _hue(colors: Tensor) -> Tensor:
    return colors - brightness(colors)[:, None]


def _usual_hue(tones: Tensor, colors: Tensor) -> Tensor:
    return _kernel_mean(tones[:, None], brightness(colors)[:, None], _hue(colors), _TONE_WIDTH)


def _unusual_hue(colors: Tensor, among: Tensor) -> Tensor:
    return _hue(colors) - _usual_hue(brightness(colors), among)


def _kernel_mean(places: Tensor, sample_places: Tensor, values: Tensor, width: float) -> Tensor:
    return (torch.cdist(places, sample_places).square() / (-2 * width**2)).softmax(dim=1) @ values
