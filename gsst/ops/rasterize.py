"""`torch.ops.gsst.rasterize`: projection, tile lists and blending, joined by autograd.

Projection writes one record per camera and Gaussian (csrc/rasterize/conventions.h), and blending reads only
those, so each has its own backward pass.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gsst.ops.batching import is_transformed
from gsst.ops.derivatives import constant, differentiable, not_differentiable, tied
from gsst.ops.dispatch import composite, float32_under_autocast, waits_for_stream
from gsst.ops.library import build, registry
from gsst.profiling import profiled

_ops = torch.ops.gsst
_SCENE_TENSORS = 8  # the leading arguments of `_project`, from means to Ks
_ROOM_TO_GROW = 1.25  # for a view's tile pairs, from one render to the next


class Rendering(NamedTuple):
    color: Tensor  # [C, H, W, D]
    depth: Tensor  # [C, H, W] blended z or 1/z, not divided by alpha
    alpha: Tensor  # [C, H, W]


def rasterize(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    background: Tensor | None = None,
    screen_offsets: Tensor | None = None,
    sh_degree: int | None = None,
    inverse_depth: bool = False,
    antialiased: bool = False,
    near: float = 0.01,
    raw: bool = False,
    sh_rest: Tensor | None = None,
    pair_count: Tensor | None = None,
) -> Rendering:
    """Renders Gaussians from a batch of cameras. docs/rasterizer.md gives shapes and conventions.

    With `raw`, scales are logarithms and opacities are logits. With `sh_rest`, `colors` is the DC term alone.
    `pair_count`, an element of `pair_counts`, spares a GPU the wait when a view is rendered again.
    """
    scene = (means, quats, scales, opacities, colors, sh_rest, viewmats, Ks)
    with profiled("project"):
        records = _ops._project(
            *scene, screen_offsets, width, height, sh_degree, raw, inverse_depth, antialiased, near
        )

    # The lists' length depends on the data. A traced graph or a batch leaves them out, to keep its shapes
    # static, and then each blending pass makes its own.
    static = (
        torch.compiler.is_compiling() or is_transformed() or type(records) is not Tensor or records.is_meta
    )
    lists = (None, None) if static else _tile_lists(records.detach(), width, height, pair_count)
    with profiled("blend"):
        images = _ops._blend(records, background, *lists, width, height, colors.shape[-1])
    return Rendering(*images[:3])


def pair_counts(views: int, device: torch.device) -> Tensor:
    """[views] zeros in host memory, where `rasterize` notes how many tile pairs each view had last time."""
    return torch.zeros(views, dtype=torch.int64, device="cpu", pin_memory=device.type == "cuda")


@profiled("tile lists")
def _tile_lists(records: Tensor, width: int, height: int, pair_count: Tensor | None) -> tuple[Tensor, Tensor]:
    """A count may be read before its copy has arrived. That is harmless, since it only sizes a buffer."""
    earlier = 0 if pair_count is None else int(pair_count)
    starts, pairs = _ops._bin(records, width, height, round(_ROOM_TO_GROW * earlier) or None)
    if pair_count is not None:
        pair_count.copy_(starts[-1], non_blocking=True)
    return starts, pairs


registry.define(
    "rasterize(Tensor means, Tensor quats, Tensor scales, Tensor opacities, Tensor colors, Tensor viewmats, "
    "Tensor Ks, SymInt width, SymInt height, Tensor? background=None, Tensor? screen_offsets=None, "
    "int? sh_degree=None, bool inverse_depth=False, bool antialiased=False, float near=0.01, "
    "bool raw=False, Tensor? sh_rest=None) -> (Tensor, Tensor, Tensor)",
)


def _require_one_device(*arguments: Any) -> None:
    """One meta tensor among real ones sends a call to the shape function, whose result holds no values."""
    devices = {str(argument.device) for argument in arguments if isinstance(argument, Tensor)}
    if len(devices) > 1:
        raise RuntimeError(
            f"gsst::rasterize: expected tensors to be on one device, but got {sorted(devices)}"
        )


@torch.library.register_fake("gsst::_project")
def _project_fake(means: Tensor, *arguments: Any) -> Tensor:
    _require_one_device(means, *arguments)
    _, _, _, colors, _, viewmats, *_ = arguments
    return means.new_empty(viewmats.shape[0], means.shape[0], build.record_size(int(colors.shape[-1])))


@torch.library.register_fake("gsst::_project_backward")
def _project_backward_fake(
    records: Tensor, grad_records: Tensor, wanted: int, *arguments: Any
) -> list[Tensor]:
    return [records.new_empty(arguments[i].shape) for i in range(_SCENE_TENSORS) if wanted >> i & 1]


@torch.library.register_fake("gsst::_bin")
def _bin_fake(records: Tensor, *sizes: int | None) -> tuple[Tensor, Tensor]:
    new_size = torch.library.get_ctx().new_dynamic_size
    return records.new_empty(new_size(), dtype=torch.int64), records.new_empty(new_size(), dtype=torch.int32)


@torch.library.register_fake("gsst::_blend")
def _blend_fake(records: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    _require_one_device(records, *arguments)
    _, _, _, width, height, channels = arguments
    plane = (records.shape[0], height, width)
    planes = [records.new_empty(plane) for _ in ("depth", "alpha", "transmittance")]
    return records.new_empty(*plane, channels), *planes, records.new_empty(plane, dtype=torch.int32)


@torch.library.register_fake("gsst::_blend_backward")
def _blend_backward_fake(*arguments: Any) -> Tensor:
    _, _, _, _, _, records, *_ = arguments
    return records.new_empty(records.shape)


def _save_project(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[:_SCENE_TENSORS])
    ctx.options = inputs[_SCENE_TENSORS + 1 : -1]
    ctx.wanted_parts = _wanted_parts(ctx.needs_input_grad, inputs)


def _wanted_parts(needs: tuple[bool, ...], inputs: tuple[Any, ...]) -> tuple[bool, bool]:
    """Whether projection's backward pass reads the gradient of the records' geometry, and of their colour."""
    means, quats, scales, opacities, colors, sh_rest, viewmats, Ks, screen_offsets, *_ = needs
    _, _, _, _, harmonics, higher_harmonics, _, _, _, _, _, sh_degree, *_ = inputs
    to_color = colors or sh_rest
    if harmonics.dim() == 3 and sh_degree != 0 and (harmonics.shape[1] > 1 or higher_harmonics is not None):
        to_color |= means or viewmats  # they set the direction that harmonics are seen from
    return means or quats or scales or opacities or viewmats or Ks or screen_offsets, to_color


@profiled("project backward")
def _project_backward(ctx: Any, grad_records: Tensor) -> list[Tensor | None]:
    records, *scene = ctx.saved_tensors
    *needs, needs_offsets = ctx.needs_input_grad[: _SCENE_TENSORS + 1]
    grads: list[Tensor | None] = [None] * _SCENE_TENSORS
    if wanted := [i for i, needed in enumerate(needs) if needed]:
        computed = _ops._project_backward(
            records, grad_records, sum(1 << i for i in wanted), *scene, *ctx.options
        )
        for i, grad in zip(wanted, computed, strict=True):
            grads[i] = grad
    return [*grads, grad_records[..., :2] if needs_offsets else None]


def _save_blend(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    transmittance, ends = output[3:]
    ctx.mark_non_differentiable(transmittance)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(transmittance, ends, *inputs[:4])
    # Asked of projection's node as the graph is recorded. An argument would be frozen into an exported
    # program by its example inputs. Records that came another way, as under vmap, get every part.
    ctx.options = *inputs[4:], *getattr(inputs[0].grad_fn, "wanted_parts", (True, True))


@profiled("blend backward")
def _blend_backward(ctx: Any, *grad_images: Tensor | None) -> list[Tensor | None]:
    grads: list[Tensor | None] = [None, None]
    saved = ctx.saved_tensors
    if ctx.needs_input_grad[0]:
        grads[0] = _ops._blend_backward(*grad_images[:3], *saved, *ctx.options)
    grad_color, (transmittance, _, records, *_) = grad_images[0], saved
    if ctx.needs_input_grad[1] and grad_color is not None:
        grads[1] = (grad_color * tied(transmittance, records).unsqueeze(-1)).sum((0, 1, 2))
    return grads


composite("rasterize", rasterize)
differentiable("_project", _save_project, _project_backward)
differentiable("_blend", _save_blend, _blend_backward)
not_differentiable("_project_backward", "_blend_backward")
constant("_bin")
float32_under_autocast("_project", "_blend")
waits_for_stream("rasterize", "_bin", "_blend", "_blend_backward")  # blending, when it makes its own lists
