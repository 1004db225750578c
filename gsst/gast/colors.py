"""Matching the mean and covariance of one set of colours to another's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_LEAST_VARIANCE = 1e-8
_SAMPLES = 1024


@dataclass(frozen=True)
class Palette:
    """How colours are spread. Like `ColorMap`, it is on the CPU, with its moments in float64."""

    mean: Tensor  # [3]
    covariance: Tensor  # [3, 3]
    samples: Tensor  # [S, 3] float32 colours that stand for equal shares of it

    @staticmethod
    def of(colors: Tensor, weights: Tensor | None = None) -> "Palette":
        """From colours [..., 3], with a weight for each."""
        colors = colors.reshape(-1, 3).cpu().double()
        weights = torch.ones_like(colors[:, 0]) if weights is None else weights.flatten().cpu().double()
        weights = weights / weights.sum()
        mean = weights @ colors
        centered = colors - mean
        return Palette(mean, (centered.T * weights) @ centered, _sample(colors, weights))

    @staticmethod
    def blend(palettes: Sequence["Palette"], weights: Sequence[float]) -> "Palette":
        """The palette between the given ones. The weights sum to 1."""
        shares = torch.tensor(weights, dtype=torch.float64)
        means = torch.stack([palette.mean for palette in palettes], dim=-1)
        covariances = torch.stack([palette.covariance for palette in palettes], dim=-1)
        samples = torch.cat([palette.samples for palette in palettes])
        mixed = _sample(samples, shares.repeat_interleave(_SAMPLES) / _SAMPLES)
        return Palette(means @ shares, covariances @ shares, mixed)

    def axes(self) -> Tensor:
        """[3, 3] rows along which the colours vary, as long as they vary. The longest is as long as white."""
        variances, axes = torch.linalg.eigh(self.covariance + _LEAST_VARIANCE * torch.eye(3))
        # Either sign is an eigenvector. A resumed run needs the one that its saved moments were built on.
        axes = axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()
        return (axes * (3 * variances / variances.max()).sqrt()).T


@dataclass(frozen=True)
class ColorMap:
    """colour -> matrix @ colour + offset."""

    matrix: Tensor  # [3, 3]
    offset: Tensor  # [3]

    @staticmethod
    def between(source: Palette, target: Palette, floor: float = _LEAST_VARIANCE) -> "ColorMap":
        """Gives `source` the moments of `target`. `floor` keeps a grey source's noise from growing."""
        matrix = _power(target.covariance, 0.5, _LEAST_VARIANCE) @ _power(source.covariance, -0.5, floor)
        return ColorMap(matrix, target.mean - matrix @ source.mean)

    def linear(self, differences: Tensor) -> Tensor:
        """Maps differences of colours [..., 3], such as the higher harmonics."""
        return differences @ self.matrix.T.to(differences)

    def __call__(self, colors: Tensor) -> Tensor:
        return (self.linear(colors) + self.offset.to(colors)).clamp_(0, 1)


def _sample(colors: Tensor, weights: Tensor) -> Tensor:
    """One from each equal share of the weights, which sum to 1. Even steps would follow the columns."""
    offsets = torch.rand(_SAMPLES, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    rows = torch.searchsorted(weights.cumsum(dim=0), (torch.arange(_SAMPLES) + offsets) / _SAMPLES)
    return colors[rows.clamp(max=len(colors) - 1)].float()


def _power(covariance: Tensor, exponent: float, floor: float) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    return (axes * variances.clamp(min=floor) ** exponent) @ axes.T
