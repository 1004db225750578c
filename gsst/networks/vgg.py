"""VGG-16 as a frozen feature extractor, with a backward pass that gives the image's gradient alone."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from gsst.networks.vgg_stages import FusedLayer, NativeLayer, NativeStem, Pool, Scratch, TorchLayer, TorchStem
from gsst.networks.vgg_weights import (
    DEFAULT_MODEL,
    LAYERS,
    STYLE_LAYERS,
    VGG19_LAYERS,
    VGG19_MODEL,
    layers_through,
    load_convolutions,
)
from gsst.ops.batching import is_transformed, one_by_one
from gsst.ops.derivatives import (
    NO_FORWARD_MODE,
    NO_SECOND_DERIVATIVES,
    may_differentiate,
    refusal,
    unrecorded,
)
from gsst.ops.library import build
from gsst.profiling import profiled

_IMAGE_CHANNELS = (1, 3)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    return torch.float32 if build.simd_level == "baseline" else torch.bfloat16


class Vgg16:
    """Maps an image to the outputs of the chosen ReLUs. An instance serves one thread at a time.

    `weights` is a safetensors file, its folder or a hub name. `dtype` is the precision between layers; the
    default is half precision wherever that is faster. The maps come in `self.dtype`, which is never float16,
    since their gradients would underflow.
    """

    _LAYERS, _MODEL = LAYERS, DEFAULT_MODEL

    @profiled("load vgg")
    def __init__(
        self,
        device: torch.device | str = "cpu",
        weights: str | Path | None = None,
        layers: Sequence[str] = STYLE_LAYERS,
        dtype: torch.dtype | None = None,
    ) -> None:
        device = torch.device(device)
        self._precision = dtype = dtype or _fastest_dtype(device)
        self.dtype = torch.bfloat16 if dtype == torch.float16 else dtype
        self.layers = tuple(layers)
        plan = layers_through(layers, self._LAYERS)
        self.smallest_side = 2 ** sum(layer.pooled for layer in plan[:-1])
        native = device.type == "cpu" and dtype == torch.bfloat16 and build.simd_level != "baseline"
        scratch = Scratch()

        first, *rest = load_convolutions(weights or self._MODEL, layers, self._LAYERS)
        self._stems: dict[int, FusedLayer] = {
            channels: NativeStem(first, channels, scratch, plan[0].name in layers)
            if native
            else TorchStem(first, channels, device, dtype)
            for channels in _IMAGE_CHANNELS
        }
        self._stages: list[FusedLayer] = []
        stage_of = {plan[0].name: 0}  # counting the stem
        for layer, convolution in zip(plan[1:], rest, strict=True):
            is_output = layer.name in layers
            fused_pool = layer.pooled and not is_output
            self._stages.append(
                NativeLayer(convolution, fused_pool, scratch, is_output)
                if native
                else TorchLayer(convolution, fused_pool, device, dtype)
            )
            stage_of[layer.name] = len(self._stages)
            if layer.pooled and is_output and layer != plan[-1]:
                self._stages.append(Pool(layer.outputs, device))
        self._taps = [stage_of[name] for name in layers]

    @profiled("vgg")
    def __call__(self, image: Tensor) -> tuple[Tensor, ...]:
        """Contiguous [h, w, C] maps of a float32 image in 0..1, either [H, W, 3] or grey [H, W]."""
        pixels = image[..., None] if image.dim() == 2 else image
        if pixels.dim() != 3 or pixels.shape[2] not in _IMAGE_CHANNELS or image.dtype != torch.float32:
            raise ValueError(
                f"Expected a float32 [H, W, 3] or [H, W] image, but got {image.dtype} {list(image.shape)}"
            )
        if min(image.shape[:2]) < self.smallest_side:
            raise ValueError(
                f"Expected at least {self.smallest_side} pixels a side, but got {list(image.shape)}"
            )
        if unpack_dual(image).tangent is not None:  # here, as torch.compile cannot trace a `jvp` method
            raise NotImplementedError(f"gsst::vgg: {NO_FORWARD_MODE}.")
        stages = [self._stems[pixels.shape[2]], *self._stages]
        keep_gates = torch.is_grad_enabled() and (image.requires_grad or is_transformed())
        with torch.autocast(image.device.type, enabled=False):
            return _Pass.apply(pixels, keep_gates, stages, self._taps, self._precision)[: len(self._taps)]


class Vgg19(Vgg16):
    """The same, with a fourth convolution in each of the last three blocks."""

    _LAYERS, _MODEL = VGG19_LAYERS, VGG19_MODEL


class _Sweep(torch.autograd.Function):
    """One run through the stages, in either direction, as `torch.func` can transform it."""

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, int]:
        return one_by_one(cls.apply, info, in_dims, *arguments)


class _Pass(_Sweep):
    """Gives the maps, and then each stage's gates."""

    @staticmethod
    def forward(
        image: Tensor, keep_gates: bool, stages: list[FusedLayer], taps: list[int], precision: torch.dtype
    ) -> tuple[Tensor | None, ...]:
        source, maps, all_gates = image, {}, []
        with unrecorded():
            for index, stage in enumerate(stages):
                source, gates = stage.forward(source, keep_gates)
                all_gates.append(gates)
                if index in taps:
                    maps[index] = source.bfloat16() if precision == torch.float16 else source
        return *(maps[index] for index in taps), *all_gates

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor | None, ...]) -> None:
        _, _, ctx.stages, ctx.taps, ctx.precision = inputs
        ctx.save_for_backward(*output[len(ctx.taps) :])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        arguments = (ctx.stages, ctx.taps, ctx.precision, *gradients[: len(ctx.taps)], *ctx.saved_tensors)
        plain = torch.compiler.is_compiling() or not (is_transformed() or may_differentiate(*gradients))
        with profiled("vgg backward"):
            gradient = _image_gradient(*arguments) if plain else _Return.apply(*arguments)
        return gradient, None, None, None, None


def _image_gradient(
    stages: list[FusedLayer], taps: list[int], precision: torch.dtype, *tensors: Any
) -> Tensor | None:
    """`tensors` are the maps' gradients, and then each stage's gates."""
    map_gradients, all_gates = tensors[: len(taps)], tensors[len(taps) :]
    arriving = {tap: grad for tap, grad in zip(taps, map_gradients, strict=True) if grad is not None}
    if not arriving:
        return None
    scale = _float16_scale(arriving.values()) if precision == torch.float16 else None
    if scale is not None:
        arriving = {tap: (grad * scale).half() for tap, grad in arriving.items()}
    deepest = max(arriving)
    gradient = arriving.pop(deepest).contiguous()
    with unrecorded():
        for index in range(deepest, -1, -1):
            if index in arriving:
                gradient += arriving[index]
            gradient = stages[index].backward(gradient, all_gates[index])
    return gradient if scale is None else gradient / scale


class _Return(_Sweep):
    """The backward pass, when it is itself batched or recorded."""

    forward = staticmethod(_image_gradient)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(refusal("gsst::vgg", NO_SECOND_DERIVATIVES))
    jvp = staticmethod(refusal("gsst::vgg", NO_FORWARD_MODE))


def _float16_scale(gradients: Iterable[Tensor]) -> Tensor:
    """A power of two that brings the largest element near 1, which leaves room on both sides."""
    largest = torch.stack([gradient.abs().amax() for gradient in gradients]).amax().float()
    return torch.exp2(-largest.clamp_min(1e-30).log2().ceil())
