"""Shapes and derivatives of the private operators of gsst/networks/vgg_stages.py. See csrc/vgg/schema.cpp."""

from typing import Any

import torch
from torch import Tensor

from gsst.ops.derivatives import differentiable, in_place, not_differentiable


@torch.library.register_fake("gsst::_activate")
def _activate_fake(source: Tensor, bias: Tensor, pooled: bool, keep_gates: bool) -> tuple[Tensor, Tensor]:
    height, width, channels = source.shape
    window = 2 if pooled else 1
    gates = source.new_empty(height, width, channels // 8 if keep_gates else 0, dtype=torch.uint8)
    return source.new_empty(height // window, width // window, channels), gates


@torch.library.register_fake("gsst::_activate_backward")
def _activate_backward_fake(gradient: Tensor, gates: Tensor, pooled: bool) -> Tensor:
    return gradient.new_empty(*gates.shape[:2], gradient.shape[2])


@torch.library.register_fake("gsst::_stem_backward")
def _stem_backward_fake(gradient: Tensor, gates: Tensor, weight: Tensor) -> Tensor:
    return weight.new_empty(*gradient.shape[:2], weight.shape[1] - 1)


@torch.library.register_fake("gsst::_winograd_pack")
def _winograd_pack_fake(weight: Tensor) -> tuple[Tensor, Tensor]:
    blocks, pairs = weight.shape[0] // 64, weight.shape[1] // 2
    return weight.new_empty(blocks, 36, pairs, 64, dtype=torch.int32), weight.new_empty(blocks, 36, 64)


def _keep_gates(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    source, bias, ctx.pooled, keep_gates = inputs
    ctx.save_for_backward(
        output[1]
        if keep_gates
        else torch.ops.gsst._activate(source.detach(), bias.detach(), ctx.pooled, True)[1]
    )


def _activate_backward(ctx: Any, gradient: Tensor, _unused: Tensor) -> list[Tensor | None]:
    """For exported programs, which hold the network's operators and not its own backward pass."""
    by_source = torch.ops.gsst._activate_backward(gradient, *ctx.saved_tensors, ctx.pooled)
    return [by_source, by_source.sum((0, 1), dtype=torch.float32) if ctx.needs_input_grad[1] else None]


differentiable("_activate", _keep_gates, _activate_backward)
not_differentiable("_activate_backward", "_stem_backward")
not_differentiable("_winograd_pack", reason="the network's weights are frozen")
for _name in ("_stem", "_winograd", "_winograd_backward"):
    torch.library.register_fake(f"gsst::{_name}", lambda *arguments: None)
    in_place(_name)
