"""`torch.ops.gsst.l1_ssim`: the photometric loss of reconstruction, with its gradient in the same pass."""

from typing import Any

import torch
from torch import Tensor

from gsst.ops.derivatives import differentiable, tied
from gsst.ops.dispatch import composite, float32_under_autocast
from gsst.profiling import profiled


@profiled("l1 and ssim")
def l1_ssim(image: Tensor, target: Tensor, ssim_weight: float = 0.2) -> Tensor:
    """(1 - ssim_weight) * mean |image - target| + ssim_weight * (1 - mean SSIM), differentiable in `image`.

    `image` is float32 [H, W, C]. `target` has its shape, and is float32, or uint8 with 255 for 1.
    """
    return torch.ops.gsst.l1_ssim(image, target, ssim_weight)


def ssim(image: Tensor, target: Tensor) -> Tensor:
    """Mean structural similarity of images in 0..1: an 11-pixel Gaussian window, with zeros outside."""
    return 1 - l1_ssim(image, target, 1.0)


def _composite(image: Tensor, target: Tensor, ssim_weight: float = 0.2) -> Tensor:
    with_gradient = torch.is_grad_enabled() and image.requires_grad
    return torch.ops.gsst._l1_ssim(image, target, ssim_weight, with_gradient)[0]


@torch.library.register_fake("gsst::_l1_ssim")
def _fake(image: Tensor, target: Tensor, ssim_weight: float, with_gradient: bool) -> tuple[Tensor, Tensor]:
    return image.new_empty(()), image.new_empty(image.shape if with_gradient else (0,))


def _keep_gradient(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    image, target, ctx.ssim_weight, with_gradient = inputs
    if target.requires_grad:
        raise RuntimeError("gsst::l1_ssim: expected a target that needs no gradient. Detach it.")
    ctx.save_for_backward(image, *((output[1], None) if with_gradient else (None, target)))
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, by_loss: Tensor | None, _unused: None) -> list[Tensor]:
    if by_loss is None:
        return []
    image, gradient, target = ctx.saved_tensors
    if gradient is None:  # under vmap, or in an exported program, the forward pass could not see the need
        gradient = torch.ops.gsst._l1_ssim(image, target, ctx.ssim_weight, True)[1]
    return [by_loss * tied(gradient, image)]


composite("l1_ssim", _composite)
differentiable("_l1_ssim", _keep_gradient, _backward)
float32_under_autocast("_l1_ssim")
