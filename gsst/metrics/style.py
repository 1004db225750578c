"""How like the style a picture is: SIFID follows colour and contrast; patch distance follows brushwork."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.ops.gcfm import gcfm_loss
from gsst.ops.match import PreparedKeys

PATCH_STYLE_HEIGHT = 192 / 378
"""The style's height for patch distance, over the render's."""


@dataclass(frozen=True, eq=False)
class NormalFit:
    mean: Tensor  # [C] float64
    covariance: Tensor  # [C, C] float64, unbiased

    @staticmethod
    def of(rows: Tensor) -> "NormalFit":
        rows = rows.double()
        return NormalFit(rows.mean(0), rows.T.cov())


def frechet_distance(first: NormalFit, second: NormalFit) -> float:
    """|m1 - m2|^2 + tr(S1 + S2 - 2 (S1 S2)^1/2), through symmetric matrices, so singular ones are fine."""
    values, vectors = torch.linalg.eigh(first.covariance)
    root = vectors * values.clamp(min=0).sqrt()
    overlap = torch.linalg.eigvalsh(root.T @ second.covariance @ root).clamp(min=0).sqrt().sum()
    spread = first.covariance.trace() + second.covariance.trace() - 2 * overlap
    return float((first.mean - second.mean).square().sum() + spread.clamp(min=0))


def patch_distance(maps: Sequence[Tensor], keys: PreparedKeys, cells: Tensor) -> float:
    """The mean over the [h, w] `cells` of 1 - cosine to the nearest key. `maps` are [h, w, C]."""
    rows = [features.flatten(0, 1) for features in maps]
    return float(gcfm_loss(rows, keys, weights=cells.flatten().float(), negative=False))


def halved(image: Tensor) -> Tensor:
    """[H // 2, W // 2, C] means of 2x2 pixels."""
    return functional.avg_pool2d(image.permute(2, 0, 1), 2).permute(1, 2, 0)


def with_height(image: Tensor, height: int, narrowest: int) -> Tensor:
    """Resized on the CPU, since CUDA's antialiasing refuses large factors."""
    width = max(narrowest, round(image.shape[1] * height / image.shape[0]))
    planes = functional.interpolate(
        image.cpu().permute(2, 0, 1)[None], (height, width), mode="bilinear", antialias=True
    )
    return planes[0].permute(1, 2, 0).to(image.device)
