"""The shape functions and backward passes of the rasterizer's private operators."""

from typing import Any

import torch
from torch import Tensor

from gsst.ops.derivatives import constant, differentiable, not_differentiable, tied
from gsst.ops.dispatch import float32_under_autocast, waits_for_stream
from gsst.ops.library import build
from gsst.profiling import profiled

FIELDS: dict[str, int] = build.record_fields

_ops = torch.ops.gsst
_SCENE_TENSORS = 9  # the leading arguments of `_project`, from means to Ks
_FORWARD_ONLY = 4  # its last arguments, from near on, which its backward pass does not take


class Details:
    """What projection reports of each Gaussian: see csrc/rasterize/conventions.h."""

    NONE, BOXES, CIRCLES = (build.details[name] for name in ("none", "boxes", "circles"))


class Layout:
    """How blending arranges its images: see csrc/rasterize/conventions.h."""

    SEPARATE, JOINED, PLANAR = (build.layouts[name] for name in ("separate", "joined", "planar"))


def _require_one_device(*arguments: Any) -> None:
    """One meta tensor among real ones sends a call to the shape function, whose result holds no values."""
    devices = {str(argument.device) for argument in arguments if isinstance(argument, Tensor)}
    if len(devices) > 1:
        raise RuntimeError(
            f"gsst::rasterize: expected tensors to be on one device, but got {sorted(devices)}"
        )


@torch.library.register_fake("gsst::_project")
def _project_fake(means: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    _require_one_device(means, *arguments)
    _, _, _, _, colors, _, viewmats, *_, details = arguments
    singles, boxes = (viewmats.shape[0], means.shape[0]), details == Details.BOXES
    pairs = (*singles, 2) if boxes else (0,)
    return (
        means.new_empty(*singles, build.record_size(int(colors.shape[-1]))),
        means.new_empty(singles if details == Details.CIRCLES else pairs, dtype=torch.int32),
        means.new_empty(pairs),
        means.new_empty(singles if boxes else (0,)),
    )


@torch.library.register_fake("gsst::_project_backward")
def _project_backward_fake(records: Tensor, *arguments: Any) -> list[Tensor]:
    _, _, _, wanted, *scene = arguments
    return [records.new_empty(scene[i].shape) for i in range(_SCENE_TENSORS) if wanted >> i & 1]


@torch.library.register_fake("gsst::_bin")
def _bin_fake(records: Tensor, *sizes: int | None) -> tuple[Tensor, Tensor]:
    new_size = torch.library.get_ctx().new_dynamic_size
    return records.new_empty(new_size(), dtype=torch.int64), records.new_empty(new_size(), dtype=torch.int32)


@torch.library.register_fake("gsst::_blend")
def _blend_fake(records: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    _require_one_device(records, *arguments)
    *_, width, height, channels, layout = arguments
    plane, joined = (records.shape[0], height, width), layout == Layout.JOINED
    color = (channels, *plane) if layout == Layout.PLANAR else (*plane, channels + int(joined))
    images = [records.new_empty(shape) for shape in (color, (0,) if joined else plane, plane, plane)]
    return *images, records.new_empty(plane, dtype=torch.int32)


@torch.library.register_fake("gsst::_blend_backward")
def _blend_backward_fake(*arguments: Any) -> Tensor:
    _, _, _, _, _, records, *_ = arguments
    return records.new_empty(records.shape)


def _two_fields(records: Tensor, first: str) -> Tensor:
    return records.narrow(-1, FIELDS[first], 2)


def _save_project(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[0], *inputs[:_SCENE_TENSORS])
    ctx.options, ctx.has_centers = inputs[_SCENE_TENSORS + 1 : -_FORWARD_ONLY], inputs[-1] == Details.BOXES
    ctx.wanted_parts = _wanted_parts(ctx.needs_input_grad, inputs)


def _wanted_parts(needs: tuple[bool, ...], inputs: tuple[Any, ...]) -> tuple[bool, bool]:
    """Whether projection's backward pass reads the gradient of the records' geometry, and of their colour."""
    means, quats, scales, covars, opacities, colors, sh_rest, viewmats, Ks, screen_offsets, *_ = needs
    _, _, _, _, _, harmonics, higher_harmonics, _, _, _, _, _, sh_degree, *_ = inputs
    to_color = colors or sh_rest
    if harmonics.dim() == 3 and sh_degree != 0 and (harmonics.shape[1] > 1 or higher_harmonics is not None):
        to_color |= means or viewmats  # they set the direction that harmonics are seen from
    return means or quats or scales or covars or opacities or viewmats or Ks or screen_offsets, to_color


@profiled("project backward")
def _project_backward(ctx: Any, *output_grads: Tensor | None) -> list[Tensor | None]:
    records, *scene = ctx.saved_tensors
    grad_records = output_grads[0]
    grad_centers, grad_depths = output_grads[2:] if ctx.has_centers else (None, None)
    if grad_records is None:
        grad_records = torch.zeros_like(records)
    *needs, needs_offsets = ctx.needs_input_grad[: _SCENE_TENSORS + 1]
    grads: list[Tensor | None] = [None] * (_SCENE_TENSORS + 1)
    if wanted := [i for i, needed in enumerate(needs) if needed]:
        upstream = (grad_records, grad_centers, grad_depths)
        computed = _ops._project_backward(
            records, *upstream, sum(1 << i for i in wanted), *scene, *ctx.options
        )
        for i, grad in zip(wanted, computed, strict=True):
            grads[i] = grad
    if needs_offsets and grad_centers is not None:
        grads[-1] = grad_centers.where(records[..., FIELDS["z"], None] > 0, 0)
    elif needs_offsets:
        grads[-1] = _two_fields(grad_records, "x")
    return grads


def _save_blend(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    records, background, _, _, starts, pairs, *sizes, ctx.layout = inputs
    transmittance, ends = output[3:]
    ctx.mark_non_differentiable(transmittance)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(transmittance, ends, records, background, starts, pairs)
    # Asked of projection's node as the graph is recorded. An argument would be frozen into an exported
    # program by its example inputs. Records that came another way, as under vmap, get every part.
    to_geometry, to_color = getattr(records.grad_fn, "wanted_parts", (True, True))
    _, _, to_centers, absolute, *_ = ctx.needs_input_grad
    ctx.options = *sizes, ctx.layout, absolute, to_geometry or to_centers, to_color


@profiled("blend backward")
def _blend_backward(ctx: Any, *grad_images: Tensor | None) -> list[Tensor | None]:
    grads: list[Tensor | None] = [None] * 4
    saved = ctx.saved_tensors
    to_records, to_background, to_centers, absolute, *_ = ctx.needs_input_grad
    if to_records or to_centers or absolute:
        grad_records = _ops._blend_backward(*grad_images[:3], *saved, *ctx.options)
        grads[0] = grad_records if to_records else None
        grads[2] = _two_fields(grad_records, "x") if to_centers else None
        grads[3] = _two_fields(grad_records, "absolute_x") if absolute else None
    grad_color, (transmittance, _, records, background, *_) = grad_images[0], saved
    if to_background and grad_color is not None:
        by_pixel = grad_color.movedim(0, -1) if ctx.layout == Layout.PLANAR else grad_color
        shares = by_pixel[..., : background.shape[-1]] * tied(transmittance, records).unsqueeze(-1)
        grads[1] = shares.sum((1, 2) if background.dim() == 2 else (0, 1, 2))
    return grads


differentiable("_project", _save_project, _project_backward)
differentiable("_blend", _save_blend, _blend_backward)
not_differentiable("_project_backward", "_blend_backward")
constant("_bin")
float32_under_autocast("_project", "_blend")
waits_for_stream("_bin", "_blend", "_blend_backward")  # blending, when it makes its own lists
