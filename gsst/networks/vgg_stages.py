"""The steps of a frozen VGG, each with its own backward pass. Maps are contiguous [H, W, C].

For that pass a stage keeps only "gates": one bit for each output of its convolution, set where the gradient
gets through the ReLU and the 2x2 maximum.
"""

from functools import cached_property
from math import prod
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from gsst.networks.vgg_weights import Convolution, fold_normalization

_ops = torch.ops.gsst


class FusedLayer(Protocol):
    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]: ...

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor: ...


def _transposed(weight: Tensor) -> Tensor:
    """The weight of the convolution that carries this one's gradient back."""
    return weight.transpose(0, 1).flip(2, 3)


def _convolve(source: Tensor, weight: Tensor) -> Tensor:
    return functional.conv2d(source[None].permute(0, 3, 1, 2), weight, padding=1)[0].permute(1, 2, 0)


class TorchLayer:
    """torch's convolution (cuDNN on a GPU), then one pass for the bias, the ReLU and the maximum."""

    def __init__(self, layer: Convolution, pooled: bool, device: torch.device, dtype: torch.dtype) -> None:
        self._weight = layer.weight.to(device, dtype, memory_format=torch.channels_last)
        self._bias = layer.bias.to(device)
        self._pooled = pooled

    @cached_property
    def _backward_weight(self) -> Tensor:
        return _transposed(self._weight).contiguous(memory_format=torch.channels_last)

    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        return _ops._activate(_convolve(source, self._weight), self._bias, self._pooled, keep_gates)

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor:
        return _convolve(_ops._activate_backward(gradient, gates, self._pooled), self._backward_weight)


class TorchStem(TorchLayer):
    """The first layer, from a float32 image of `channels` channels."""

    _CENTER = 0.5  # taken off before the image is rounded, which halves the error
    _WIDTH = 8  # tensor cores want channels in eights

    def __init__(self, layer: Convolution, channels: int, device: torch.device, dtype: torch.dtype) -> None:
        self._channels = channels
        self._padding = self._WIDTH - channels if device.type == "cuda" else 1
        weight = fold_normalization(layer.weight, channels, self._CENTER)
        weight = functional.pad(weight, (0, 0, 0, 0, 0, self._padding - 1))
        super().__init__(Convolution(weight, layer.bias), False, device, dtype)

    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        centered = (source - self._CENTER).to(self._weight.dtype)
        return super().forward(functional.pad(centered, (0, self._padding), value=1.0), keep_gates)

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor:
        return super().backward(gradient, gates)[..., : self._channels].float()


class Pool:
    """The maximum by itself, after a layer whose own output is wanted."""

    def __init__(self, channels: int, device: torch.device) -> None:
        self._no_bias = torch.zeros(channels, device=device)

    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        return _ops._activate(source, self._no_bias, True, keep_gates)

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor:
        return _ops._activate_backward(gradient, gates, True)


class Scratch:
    """Memory for the bfloat16 maps that only the next stage reads. Fresh pages would cost a fault each."""

    def __init__(self) -> None:
        self._buffers = [torch.empty(0, dtype=torch.bfloat16) for _ in range(2)]

    def apart_from(self, source: Tensor, shape: tuple[int, ...]) -> Tensor:
        spare = int(source.data_ptr() == self._buffers[0].data_ptr())
        if len(self._buffers[spare]) < prod(shape):
            with torch.inference_mode(False):  # It outlives the caller's mode.
                self._buffers[spare] = torch.empty(prod(shape), dtype=torch.bfloat16)
        return self._buffers[spare][: prod(shape)].view(shape)


class _NativeStage:
    def __init__(self, bias: Tensor, pooled: bool, scratch: Scratch, is_output: bool) -> None:
        self._bias, self._pooled, self._scratch, self._is_output = bias, pooled, scratch, is_output

    def _allocate(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        (height, width, _), channels = source.shape, len(self._bias)
        shape = (height >> self._pooled, width >> self._pooled, channels)
        result = (
            torch.empty(shape, dtype=torch.bfloat16)
            if self._is_output
            else self._scratch.apart_from(source, shape)
        )
        return result, torch.empty(height, width, channels // 8, dtype=torch.uint8) if keep_gates else None


class NativeStem(_NativeStage):
    """The first layer on our x86 kernels."""

    def __init__(self, layer: Convolution, channels: int, scratch: Scratch, is_output: bool) -> None:
        super().__init__(layer.bias, False, scratch, is_output)
        self._weight = fold_normalization(layer.weight, channels, center=0.0)

    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        outputs = self._allocate(source, keep_gates)
        _ops._stem(source.contiguous(), self._weight, self._bias, *outputs)
        return outputs

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor:
        return _ops._stem_backward(gradient, gates, self._weight)


class NativeLayer(_NativeStage):
    """Any later layer on our x86 kernels: Winograd's convolution in 16-bit integers."""

    def __init__(self, layer: Convolution, pooled: bool, scratch: Scratch, is_output: bool) -> None:
        super().__init__(layer.bias, pooled, scratch, is_output)
        self._weight = layer.weight
        self._filters = _ops._winograd_pack(layer.weight)

    @cached_property
    def _backward_filters(self) -> tuple[Tensor, Tensor]:
        return _ops._winograd_pack(_transposed(self._weight))

    def forward(self, source: Tensor, keep_gates: bool) -> tuple[Tensor, Tensor | None]:
        outputs = self._allocate(source, keep_gates)
        _ops._winograd(source, *self._filters, self._bias, self._pooled, *outputs)
        return outputs

    def backward(self, gradient: Tensor, gates: Tensor) -> Tensor:
        result = self._scratch.apart_from(gradient, (*gates.shape[:2], self._weight.shape[1]))
        _ops._winograd_backward(gradient, gates, *self._backward_filters, self._pooled, result)
        return result
