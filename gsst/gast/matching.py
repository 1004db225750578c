"""Finding a patch of the style for each position of a view, and the loss that draws the one to the other."""

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.features import Features, Maps
from gsst.gast.losses import multiplies_bfloat16
from gsst.gast.settings import GastSettings
from gsst.gast.surface import LAMPS
from gsst.ops.gcfm import gcfm_loss, matched_loss
from gsst.ops.match import Precision, match_prepared, prepare_keys
from gsst.profiling import profiled

# Matching costs view positions times keys. Neighbouring positions see nearly the same patch, so a sample
# of them serves as well, and the cost of a step then grows no faster than the view.
_MOST_KEYS = 8192
_COLOR_AXES, _SHAPE_AXES = 192, 64
_SHAPE_SAY = 0.4  # in the search, beside colour's 1: shape follows the paint
_FLAT_WEIGHT, _SOLID_WEIGHT = (
    0.2,
    1.2,
)  # of shape beside colour, for a flat painting and for a picture of things
_CENTERING = 0.2  # the share of the style's mean that is taken from both sides, since all patches have it
_BOLDNESS = 0.35  # what the liveliest patches gain in cosine, at the plainest positions
_LIVELY_RANK = 0.7  # from here up, patches are equally lively


class NearestKeys:
    """The paper's search: over every channel of every modality."""

    def __init__(self, style: Features, settings: GastSettings) -> None:
        self._settings, self._names, style = settings, list(style), _sampled(style, _MOST_KEYS)
        self._keys = {
            names: prepare_keys(_flat(style, names), _precision(settings)) for names in _choices(style)
        }

    def loss(self, view: Features, weights: Tensor, plainness: Tensor) -> Tensor:
        if not (names := tuple(name for name in self._names if name in view)):
            return weights.new_zeros(())
        groups = None if self._settings.joint_cosine else [len(view[name]) for name in names]
        return gcfm_loss(_flat(view, names), self._keys[names], groups, weights, self._settings.negative)


class _Axes:
    """The directions in which one modality's features vary most over the style."""

    def __init__(self, maps: Maps, count: int, length: float) -> None:
        rows = torch.cat(maps, dim=1).float()
        axes = torch.linalg.eigh(rows.T.cov(correction=0).cpu())[1][:, -count:].to(rows.device)
        self._center, self._length = _CENTERING * rows.mean(dim=0) @ axes, length
        axes = axes.to(maps[0].dtype) if multiplies_bfloat16(rows.device) else axes
        self._axes = [part.contiguous() for part in axes.split([each.shape[1] for each in maps])]

    def __call__(self, maps: Maps) -> Tensor:
        parts = [
            (each.detach().to(axes.dtype) @ axes).float() for each, axes in zip(maps, self._axes, strict=True)
        ]
        return self._length * functional.normalize(sum(parts, -self._center), dim=1)


class BoldKeys:
    """A search in fewer channels, which gives the plain parts of the input the style's livelier patches.

    Left to the nearest patch, a smooth surface finds the style's emptiest part and stays plain.
    """

    def __init__(self, style: Features, settings: GastSettings, solidity: float) -> None:
        self._negative, self._style = settings.negative, _sampled(style, _MOST_KEYS)
        self._shape_weight = _FLAT_WEIGHT + solidity * (_SOLID_WEIGHT - _FLAT_WEIGHT)
        self._axes = {
            name: _Axes(maps, _COLOR_AXES, 1) if name == "color" else _Axes(maps, _SHAPE_AXES, _SHAPE_SAY)
            for name, maps in self._style.items()
        }
        energies = next(iter(self._style.values()))[0].float().norm(dim=1)
        lively = (energies.argsort().argsort() / (_LIVELY_RANK * len(energies))).clamp(max=1)
        # Two more channels. The second keeps every key as long as the others.
        extra = 0.5 * torch.stack([lively, (1 - lively.square()).sqrt()], dim=1)
        rows = {name: axes(self._style[name]) for name, axes in self._axes.items()}
        self._keys = {
            names: prepare_keys([*(rows[name] for name in names), extra], _precision(settings))
            for names in _choices(style)
        }

    @profiled("gcfm")
    def loss(self, view: Features, weights: Tensor, plainness: Tensor) -> Tensor:
        """`weights` and `plainness` have a value for each position."""
        if not (names := tuple(name for name in self._style if name in view)):
            return weights.new_zeros(())
        extra = functional.pad(2 * _BOLDNESS * plainness[:, None], (0, 1))
        rows = [*(self._axes[name](view[name]) for name in names), extra]
        nearest, farthest = match_prepared(rows, self._keys[names], weights)
        matches = nearest, farthest if self._negative else None
        parts = [
            (1 if name == "color" else self._shape_weight)
            * matched_loss(view[name], self._style[name], *matches, [len(view[name])], weights)
            for name in names
        ]
        return torch.stack(parts).sum()


def _choices(style: Features) -> list[tuple[str, ...]]:
    """The modalities that a step may have: all but the lamps, and one of those or neither."""
    choices = (tuple(name for name in style if name == lamp or name not in LAMPS) for lamp in (None, *LAMPS))
    return [names for names in dict.fromkeys(choices) if names]


def _precision(settings: GastSettings) -> Precision:
    return "int8" if settings.precision == "auto" else "exact"


def _flat(features: Features, names: tuple[str, ...]) -> Maps:
    return [rows for name in names for rows in features[name]]


def _sampled(features: Features, most: int) -> Features:
    first = next(iter(features.values()))[0]
    rows = torch.randperm(len(first), generator=torch.Generator().manual_seed(0))[:most]
    rows = rows.sort().values.to(first.device)
    return {name: [layer[rows] for layer in maps] for name, maps in features.items()}
