"""GAST's geometry-aware contrastive feature matching (GCFM) loss."""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise
from typing import Any

import torch
from torch import Tensor

from gsst.ops.derivatives import differentiable, not_differentiable, tied
from gsst.ops.dispatch import widened
from gsst.ops.match import Maps, PreparedKeys, as_list, match_prepared
from gsst.profiling import profiled


@profiled("gcfm")
def gcfm_loss(
    maps: Maps,
    keys: PreparedKeys,
    groups: Sequence[int] | None = None,
    weights: Tensor | None = None,
    negative: bool = True,
) -> Tensor:
    """Draws each row toward its nearest key and away from its farthest. Returns a float32 scalar.

    Rows are matched over all channels together. Each group then adds the mean over rows of
    2 - cos(row, nearest) + cos(row, farthest), taken over that group's channels in float32.

    Args:
        maps: [N, C_i] features with the widths of the keys' maps. Those that require a gradient get one.
        keys: from `prepare_keys`.
        groups: how many consecutive maps make each group. None makes one group of all.
        weights: [N], not negative, which make the mean a weighted one. They get no gradient. Rows of
            weight zero are not read, and with no other rows the loss is zero.
        negative: if false, the term is 1 - cos(row, nearest).
    """
    maps = as_list(maps)
    sizes = [len(maps)] if groups is None else list(groups)
    if any(size < 1 for size in sizes):
        raise RuntimeError(f"gsst::gcfm: expected groups to hold at least one map each, but got {sizes}")
    with profiled("match"):
        nearest, farthest = match_prepared(maps, keys, weights)
    return matched_loss(maps, keys.maps, nearest, farthest if negative else None, sizes, weights)


def matched_loss(
    maps: list[Tensor],
    keys: list[Tensor],
    nearest: Tensor,
    farthest: Tensor | None,
    groups: list[int],
    weights: Tensor | None,
) -> Tensor:
    """`gcfm_loss` for rows that have been matched already, by any search."""
    losses, _ = torch.ops.gsst._gcfm(maps, keys, nearest, farthest, groups)
    if weights is None:
        return losses.sum() / max(losses.shape[0], 1)
    weights = widened(weights.detach())
    total = weights.sum()
    return (losses * (weights / torch.where(total == 0, 1, total))).sum()


@torch.library.register_fake("gsst::_gcfm")
def _(
    queries: list[Tensor], keys: list[Tensor], nearest: Tensor, farthest: Tensor | None, groups: list[int]
) -> tuple[Tensor, Tensor]:
    losses = nearest.new_empty(nearest.shape, dtype=torch.float32)
    return losses, losses.new_empty(nearest.shape[0], len(groups), 3)


@torch.library.register_fake("gsst::_gcfm_backward")
def _(grad_losses: Tensor, slopes: Tensor, queries: list[Tensor], *_others: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in queries]


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    """Keeps only the maps that need a gradient, so that the others can be freed."""
    queries, keys, nearest, farthest, groups = inputs
    if any(each.requires_grad for each in keys):
        raise RuntimeError("gsst::gcfm: expected constant keys, but got keys that require a gradient")
    losses, slopes = output
    ctx.wanted = [each.requires_grad for each in queries]
    ctx.groups = [sum(ctx.wanted[start:end]) for start, end in pairwise(accumulate(groups, initial=0))]
    ctx.mark_non_differentiable(slopes)
    ctx.save_for_backward(
        losses, slopes, nearest, farthest, *compress(queries, ctx.wanted), *compress(keys, ctx.wanted)
    )


@profiled("gcfm backward")
def _backward(ctx: Any, grad_losses: Tensor, _grad_slopes: Tensor) -> list[Tensor | None]:
    losses, slopes, nearest, farthest, *maps = ctx.saved_tensors
    slopes = tied(slopes, losses)  # they also depend on the maps that were not kept
    queries, keys = maps[: len(maps) // 2], maps[len(maps) // 2 :]
    gradients = iter(
        torch.ops.gsst._gcfm_backward(grad_losses, slopes, queries, keys, nearest, farthest, ctx.groups)
    )
    return [next(gradients) if wanted else None for wanted in ctx.wanted]


differentiable("_gcfm", _setup_context, _backward)
not_differentiable("_gcfm_backward")
