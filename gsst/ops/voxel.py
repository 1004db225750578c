"""`torch.ops.gsst.voxel_fuse` and `voxel_stats`: weighted sums of the points that share a voxel.

`group_voxels` does the sorting and weighting once, for any number of feature sets.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake, register_vmap

from gsst.ops.derivatives import constant, differentiable, not_differentiable
from gsst.ops.dispatch import composite, waits_for_stream, widened
from gsst.ops.library import registry

_ops = torch.ops.gsst


@dataclass(frozen=True, eq=False)
class Voxels:
    """Points grouped by voxel. Features are [P, C], or [V, P / V, C], with any strides.

    Results are differentiable in the features and in the logits that the weights came from.
    """

    weights: Tensor  # [P], in the order of `order`
    order: Tensor  # [P] int32: the points sorted by voxel, with the dropped ones last
    starts: Tensor  # [P + 1] int32: where each voxel begins in `order`
    count: Tensor  # [] int64: how many voxels there are
    index: Tensor  # [P] int64: each point's voxel, or -1 where dropped; empty if not asked for

    def fuse(self, *features: Tensor) -> tuple[Tensor, ...]:
        """Each voxel's weighted sum of each set, as [G, C], with voxels sorted by (x, y, z)."""
        count = _ops._voxel_count(self.count).item()
        torch._check(count >= 0)
        torch._check(count < len(self.starts))
        starts = self.starts.narrow(0, 0, count + 1)
        return tuple(
            _ops._voxel_sum(*self._weighted(rows), self.order, starts, self.count) for rows in features
        )

    def stats(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and unbiased variance, [C] each, of what `fuse` would give, without storing it."""
        mean, variance = _ops._voxel_moments(*self._weighted(features), self.order, self.starts, self.count)
        return mean.clone(), variance.clone()

    def _weighted(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if features.dim() not in (2, 3) or not features.is_floating_point():
            raise RuntimeError(
                "gsst::voxel: expected features to be floats of shape [P, C] or [V, P / V, C], but got "
                f"{features.dtype} of shape {list(features.shape)}"
            )
        features = widened(features if features.dim() == 3 else features[None])
        return features, self.weights.to(features.dtype)


def group_voxels(
    points: Tensor,
    logits: Tensor,
    voxel_size: float,
    mask: Tensor | None = None,
    weighting: str = "softmax",
    with_index: bool = True,
) -> Voxels:
    """Groups `points` [P, 3] by round(points / voxel_size), and weights each voxel's points by `logits` [P].

    A point is dropped where `mask` [P] is false, or it or its logit is not finite.
    """
    points, logits = widened(points.detach()), widened(logits)
    order, starts, count, index = _ops._voxel_group(
        points, logits.detach().to(points.dtype), mask, voxel_size, weighting, with_index
    )
    return Voxels(_ops._voxel_weights(logits, order, starts, count, weighting), order, starts, count, index)


def _fuse(
    points: Tensor,
    features: Tensor,
    logits: Tensor,
    voxel_size: float,
    mask: Tensor | None = None,
    weighting: str = "softmax",
) -> tuple[Tensor, ...]:
    voxels = group_voxels(points, logits, voxel_size, mask, weighting)
    return *voxels.fuse(points, features), voxels.index


def _stats(
    points: Tensor,
    features: Tensor,
    logits: Tensor,
    voxel_size: float,
    mask: Tensor | None = None,
    weighting: str = "softmax",
) -> tuple[Tensor, Tensor]:
    return group_voxels(points, logits, voxel_size, mask, weighting, with_index=False).stats(features)


def _shared_count(counts: Tensor) -> Tensor:
    """The number of voxels. Under vmap there is one for each cloud, and only equal ones can be stacked."""
    if counts.dim() and counts.min() != counts.max():
        raise RuntimeError(
            "gsst::voxel_fuse: expected every cloud under vmap to fill the same number of voxels, but got "
            f"{counts.tolist()}"
        )
    return counts.max()


registry.define("_voxel_count(Tensor counts) -> Tensor")
registry.impl("_voxel_count", _shared_count, "CompositeExplicitAutograd")
register_fake("gsst::_voxel_count")(lambda counts: counts.new_empty(()))
register_vmap("gsst::_voxel_count", lambda info, in_dims, counts: (_ops._voxel_count(counts), None))


@register_fake("gsst::_voxel_group")
def _fake_group(
    points: Tensor, logits: Tensor, mask: Tensor | None, voxel_size: float, weighting: str, with_index: bool
) -> tuple[Tensor, ...]:
    size = points.shape[0]
    order, starts = (points.new_empty(length, dtype=torch.int32) for length in (size, size + 1))
    count, index = (points.new_empty(shape, dtype=torch.int64) for shape in ((), size if with_index else 0))
    return order, starts, count, index


register_fake("gsst::_voxel_weights")(lambda logits, *_: logits.new_empty(logits.shape))
register_fake("gsst::_voxel_weights_backward")(lambda by_weights, *_: by_weights.new_empty(by_weights.shape))
register_fake("gsst::_voxel_moments")(lambda features, *_: features.new_empty(2, features.shape[2]))


@register_fake("gsst::_voxel_sum")
def _fake_sum(features: Tensor, weights: Tensor, order: Tensor, starts: Tensor, count: Tensor) -> Tensor:
    return features.new_empty(starts.shape[0] - 1, features.shape[2])


@register_fake("gsst::_voxel_spread")
def _fake_spread(gradient: Tensor, features: Tensor, weights: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    for_features, for_weights = rest[-2:]
    by_features = features.new_empty(features.shape if for_features else 0)
    return by_features, weights.new_empty(weights.shape if for_weights else 0)


def _keep_logits(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.weighting = inputs
    ctx.save_for_backward(*tensors)


def _weights_backward(ctx: Any, by_weights: Tensor) -> list[Tensor]:
    return [_ops._voxel_weights_backward(by_weights, *ctx.saved_tensors, ctx.weighting)]


def _keep_features(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor, of_moments: bool) -> None:
    ctx.of_moments = of_moments
    ctx.save_for_backward(*inputs, output if of_moments else None)


def _spread(ctx: Any, gradient: Tensor) -> list[Tensor | None]:
    *inputs, moments = ctx.saved_tensors
    if ctx.of_moments:
        count = inputs[-1]
        slope = 2 * gradient[1] * (count > 1) / (count - 1).clamp(min=1)
        gradient = torch.stack([gradient[0] / count.clamp(min=1), slope, moments[0]])
    wanted = ctx.needs_input_grad[:2]
    results = _ops._voxel_spread(gradient, *inputs, ctx.of_moments, *wanted)
    return [result if needed else None for result, needed in zip(results, wanted, strict=True)]


composite("voxel_fuse", _fuse)
composite("voxel_stats", _stats)
differentiable("_voxel_weights", _keep_logits, _weights_backward)
differentiable("_voxel_sum", partial(_keep_features, of_moments=False), _spread)
differentiable("_voxel_moments", partial(_keep_features, of_moments=True), _spread)
not_differentiable("_voxel_weights_backward", "_voxel_spread")
constant("_voxel_group", "_voxel_count")
waits_for_stream("voxel_fuse", "voxel_stats", "_voxel_group", "_voxel_count")
