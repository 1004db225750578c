"""Every term of the loss but the matching. Row weights sum to 1, or to 0 where nothing is covered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

# Moments are compared relative to the style's variance. A style of one flat colour has none.
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Moments:
    mean: Tensor  # [C]
    covariance: Tensor  # [C, C]

    @staticmethod
    def of(rows: Tensor) -> "Moments":
        return Moments(rows.float().mean(dim=0), rows.float().T.cov(correction=0))

    @staticmethod
    def blend(parts: Sequence["Moments"], weights: Sequence[float]) -> "Moments":
        shares = parts[0].mean.new_tensor(weights)
        means = torch.stack([part.mean for part in parts], dim=-1)
        covariances = torch.stack([part.covariance for part in parts], dim=-1)
        return Moments(means @ shares, covariances @ shares)


@cache
def multiplies_bfloat16(device: torch.device) -> bool:
    """Elsewhere torch emulates it, far more slowly than it multiplies float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


class _MomentsLoss(torch.autograd.Function):
    """Autograd would take two matrix products and several float32 copies of the rows; this takes one."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor, target: Moments) -> Tensor:
        ctx.dtype = rows.dtype
        rows = rows if multiplies_bfloat16(rows.device) else rows.float()
        weights = weights.to(rows.dtype)
        mean = weights @ rows
        centered = rows - mean
        weighted = centered * weights[:, None]
        mean_error = mean - target.mean
        covariance_error = weighted.T @ centered - target.covariance
        variance = target.covariance.trace() + _LEAST_VARIANCE
        energy = target.covariance.square().sum() + _LEAST_VARIANCE**2
        ctx.save_for_backward(weights, weighted, 2 * mean_error / variance, 4 * covariance_error / energy)
        return mean_error.square().sum() / variance + covariance_error.square().sum() / energy

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        weights, weighted, by_mean, by_covariance = ctx.saved_tensors
        result = weighted @ (grad * by_covariance).to(weights.dtype)
        return result.addcmul_(weights[:, None], (grad * by_mean).to(weights.dtype)).to(ctx.dtype), None, None


class _ContentLoss(torch.autograd.Function):
    """Sums in float32 with no float32 copy of the rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
        difference = rows - reference
        weights = weights / rows.shape[1]
        ctx.save_for_backward(difference, weights)
        return weights @ torch.linalg.vector_norm(difference, dim=1).to(weights.dtype).square()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        difference, weights = ctx.saved_tensors
        return difference * (2 * grad * weights).to(difference.dtype)[:, None], None, None


def moments_loss(rows: Tensor, weights: Tensor, target: Moments) -> Tensor:
    """Squared errors of the rows' mean and covariance, over the target's trace and squared norm."""
    return _MomentsLoss.apply(rows, weights, target)


def content_loss(rows: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
    """The mean squared difference of features."""
    return _ContentLoss.apply(rows, reference, weights)


def total_variation(color: Tensor) -> Tensor:
    return (color.diff(dim=0).square().mean() + color.diff(dim=1).square().mean()) / 2
