"""Layer norm and a 2D rotary code on attention heads, in one pass over memory."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from gsst.ops.batching import is_transformed
from gsst.ops.derivatives import may_differentiate, not_differentiable

_KERNEL_WIDTH = 64


def normalize_and_rotate(heads: Tensor, norm: nn.LayerNorm, table: Tensor) -> Tensor:
    """Applies `norm`, then the rotation, to [..., tokens, heads, width], computing in float32.

    `table` is [2, tokens, width / 2]: cosines, then sines. In each half of a head, channel j pairs with
    channel j + width / 4. Inference at the published width takes one kernel; training, `torch.func` and the
    compiler get the formula.
    """
    weight: Tensor = norm.weight
    bias: Tensor = norm.bias
    needs_formula = (
        torch.compiler.is_compiling() or is_transformed() or may_differentiate(heads, weight, bias, table)
    )
    if heads.shape[-1] == _KERNEL_WIDTH and not needs_formula:
        weight, bias = weight.to(heads.dtype), bias.to(heads.dtype)
        return torch.ops.gsst._normalize_rotate(heads.flatten(0, -3), weight, bias, norm.eps, table).view(
            heads.shape
        )
    normal = layer_norm(heads.float(), norm.normalized_shape, weight.float(), bias.float(), norm.eps)
    first, second = normal.unflatten(-1, (2, 2, -1)).unbind(-2)
    cos, sin = table.unflatten(-1, (1, 2, -1))
    rotated = torch.stack([first * cos - second * sin, second * cos + first * sin], -2)
    return rotated.flatten(-3).to(heads.dtype)


torch.library.register_fake("gsst::_normalize_rotate")(lambda heads, *_: heads.new_empty(heads.shape))
not_differentiable("_normalize_rotate", reason="it is for inference. Use normalize_and_rotate")
