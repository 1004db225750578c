"""Finding a patch of the style for each position of a view, and the loss that draws the one to the other."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.features import Features, Maps
from gsst.gast.knobs import K
from gsst.gast.settings import GastSettings
from gsst.ops.gcfm import gcfm_loss
from gsst.ops.match import match_prepared, prepare_keys

# Matching costs view positions times keys. Neighbouring positions see nearly the same patch, so a sample
# of them serves as well, and the cost of a step then grows no faster than the view.
_MOST_KEYS = 8192


class NearestKeys:
    """The paper's search: over every channel of every modality."""

    def __init__(self, style: Features, settings: GastSettings) -> None:
        self._settings, style = settings, _sampled(style, _MOST_KEYS)
        self._names = list(style)
        self._keys = prepare_keys(
            _flat(style, self._names), "int8" if settings.precision == "auto" else "exact"
        )

    def loss(self, view: Features, weights: Tensor) -> Tensor:
        groups = None if self._settings.joint_cosine else [len(view[name]) for name in self._names]
        return gcfm_loss(_flat(view, self._names), self._keys, groups, weights, self._settings.negative)


@dataclass(frozen=True)
class _Axes:
    """The directions in which one modality's features vary most over the style."""

    axes: list[Tensor]  # [channels, axes] for each map
    mean: Tensor  # [axes]

    @staticmethod
    def of(maps: Maps, count: int) -> "_Axes":
        rows = torch.cat(maps, dim=1).float()
        axes = torch.linalg.eigh(rows.T.cov(correction=0).cpu())[1][:, -count:].to(rows.device)
        return _Axes(
            [part.contiguous() for part in axes.split([each.shape[1] for each in maps])],
            rows.mean(dim=0) @ axes,
        )

    def __call__(self, maps: Maps, weights: Tensor | None = None) -> Tensor:
        rows = sum(each.detach().float() @ axes for each, axes in zip(maps, self.axes, strict=True))
        center = K("center", 0.5) * self.mean
        if weights is not None:
            center = center + K("own", 0.5) * (weights @ rows - self.mean)
        return functional.normalize(rows - center, dim=1)


class BoldKeys:
    """A search among the style's livelier patches, for what sets each position apart from the rest of its view.

    Left to the nearest patch, a smooth surface finds the style's emptiest part and stays plain.
    """

    def __init__(self, style: Features, settings: GastSettings) -> None:
        self._settings = settings
        liveliness = next(iter(style.values()))[0].float().norm(dim=1)
        lively = liveliness >= liveliness.quantile(K("drop", 0.35))
        self._style = _sampled(
            {name: [rows[lively] for rows in maps] for name, maps in style.items()}, K("keys", 4096)
        )
        self._axes = {
            name: _Axes.of(maps, K("axes", 128) if name == "color" else K("saxes", 64))
            for name, maps in self._style.items()
        }
        self._keys = {}

    def _search_rows(self, features: Features, names: tuple[str, ...], weights: Tensor | None) -> Maps:
        return [
            self._axes[name](features[name], weights) * (1 if name == "color" else K("ssearch", 0.7))
            for name in names
        ]

    def loss(self, view: Features, weights: Tensor) -> Tensor:
        names = tuple(name for name in self._style if name in view)
        if names not in self._keys:
            precision = "int8" if self._settings.precision == "auto" else "exact"
            self._keys[names] = prepare_keys(self._search_rows(self._style, names, None), precision)
        nearest, farthest = match_prepared(
            self._search_rows(view, names, weights), self._keys[names], weights
        )
        total = 0
        for name in names:
            losses, _ = torch.ops.gsst._gcfm(
                view[name], self._style[name], nearest, farthest if self._settings.negative else None, [3]
            )
            total = total + (1 if name == "color" else K("sflat", 0.2) + self.solid * K("sweight", 0.5)) * (losses * weights).sum()
        return total


def _flat(features: Features, names: list[str]) -> Maps:
    return [rows for name in names for rows in features[name]]


def _sampled(features: Features, most: int) -> Features:
    first = next(iter(features.values()))[0]
    rows = torch.randperm(len(first), generator=torch.Generator().manual_seed(0))[:most]
    rows = rows.sort().values.to(first.device)
    return {name: [layer[rows] for layer in maps] for name, maps in features.items()}
