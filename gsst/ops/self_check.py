"""Runs every CUDA kernel on small seeded inputs and compares it with the CPU back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gsst.ops.adam import Adam, Group
from gsst.ops.gcfm import gcfm_loss
from gsst.ops.match import prepare_keys

_ops = torch.ops.gsst


class _Inputs:
    """The same random numbers on any device."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._generator = device, torch.Generator().manual_seed(0)

    def uniform(self, *shape: int, low: float = -1.0, high: float = 1.0) -> Tensor:
        return torch.empty(shape).uniform_(low, high, generator=self._generator).to(self.device)

    def with_gradients(self, outputs: tuple[Tensor, ...], leaves: list[Tensor]) -> list[Tensor]:
        weights = [self.uniform(*output.shape) for output in outputs]
        return [*outputs, *torch.autograd.grad(outputs, leaves, weights)]


def _scene(inputs: _Inputs, color_shape: tuple[int, ...]) -> list[Tensor]:
    """The rasterizer's first seven arguments."""
    count, uniform = 1500, inputs.uniform
    viewmats = torch.eye(4, device=inputs.device) + 0.05 * uniform(2, 4, 4)
    viewmats[:, 2, 3] += 3
    Ks = torch.tensor([[90.0, 0, 50], [0, 85, 35], [0, 0, 1]], device=inputs.device).repeat(2, 1, 1)
    shapes = [uniform(count, 3), uniform(count, 4), uniform(count, 3, low=0.01, high=0.1)]
    return [*shapes, uniform(count, low=0.05), 0.5 * uniform(count, *color_shape), viewmats, Ks]


def _rasterize(inputs: _Inputs, color_shape: tuple[int, ...], antialiased: bool) -> list[Tensor]:
    leaves = [tensor.requires_grad_() for tensor in _scene(inputs, color_shape)]
    return inputs.with_gradients(_ops.rasterize(*leaves, 101, 70, antialiased=antialiased), leaves)


def _rasterize_with_details(inputs: _Inputs) -> list[Tensor]:
    means, _, _, *rest = _scene(inputs, (3,))
    axes, absgrad = 0.05 * inputs.uniform(len(means), 3, 3), inputs.uniform(2, len(means), 2)
    covars = (axes[:, :, None] * axes[:, None]).sum(-1)  # no matrix product, which a GPU may round to TF32
    leaves = [tensor.requires_grad_() for tensor in (means, covars, *rest, absgrad)]
    options = {"covars": covars, "camera_model": "fisheye", "absgrad": absgrad}
    *images, radii, centers, depths = _ops.rasterize_with_details(
        means, None, None, *rest, 101, 70, inputs.uniform(2, 3), **options
    )
    return [radii, *inputs.with_gradients((*images, centers, depths), leaves)]


def _match(inputs: _Inputs, precision: str) -> list[Tensor]:
    """Gives the cosines of the chosen keys, since rounding may choose either of two that nearly tie."""
    queries, keys = inputs.uniform(300, 96), inputs.uniform(700, 96)
    return [
        functional.cosine_similarity(queries, keys[rows])
        for rows in _ops.cosine_match(queries, keys, precision)
    ]


def _gcfm(inputs: _Inputs) -> list[Tensor]:
    maps = [inputs.uniform(150, 64).requires_grad_() for _ in range(2)]
    keys = prepare_keys([inputs.uniform(40, 64) for _ in maps])
    return inputs.with_gradients((gcfm_loss(maps, keys, groups=(1, 1)),), maps)


def _voxels(inputs: _Inputs) -> list[Tensor]:
    points, leaves = inputs.uniform(3000, 3), [inputs.uniform(3000, 40), inputs.uniform(3000)]
    arguments = (points, *(tensor.requires_grad_() for tensor in leaves), 0.25)
    *fused, index = _ops.voxel_fuse(*arguments)
    return [index, *inputs.with_gradients((*fused, *_ops.voxel_stats(*arguments)), leaves)]


def _canny(inputs: _Inputs) -> list[Tensor]:
    return [_ops.canny(inputs.uniform(90, 131, low=0.3, high=0.7), 100.0, 300.0)]


def _adam(inputs: _Inputs) -> list[Tensor]:
    start = inputs.uniform(2000, 3)
    parameter = start.clone()
    adam = Adam({"values": Group(parameter, rate=0.1, anchor=start, drift=0.5, pull=0.1)})
    for _ in range(3):
        parameter.grad = inputs.uniform(2000, 3)
        adam.step()
    return [parameter - start, adam.drift_norm("values")]


def _ssim(inputs: _Inputs) -> list[Tensor]:
    image = inputs.uniform(50, 70, 3, low=0).requires_grad_()
    return inputs.with_gradients((_ops.l1_ssim(image, inputs.uniform(50, 70, 3, low=0)),), [image])


def _rotary(inputs: _Inputs, dtype: torch.dtype) -> list[Tensor]:
    heads, weight, bias = (inputs.uniform(*shape).to(dtype) for shape in ((74, 32, 64), (64,), (64,)))
    return [_ops._normalize_rotate(heads[:, 16:], weight, bias, 1e-5, inputs.uniform(2, 37, 32))]


def _vgg_activation(inputs: _Inputs) -> list[Tensor]:
    pooled, gates = _ops._activate(inputs.uniform(21, 30, 64), inputs.uniform(64), True, True)
    return [pooled, _ops._activate_backward(inputs.uniform(*pooled.shape), gates, True)]


# Each case, and the error it may have. A sample that rounds across the rasterizer's alpha cut-off moves a
# pixel by 1/255; low-precision matching may take a key that is nearly the best.
CASES: dict[str, tuple[Callable[[_Inputs], list[Tensor]], float]] = {
    "rasterize, harmonics": (partial(_rasterize, color_shape=(16, 3), antialiased=False), 3e-3),
    "rasterize, 20 channels": (partial(_rasterize, color_shape=(20,), antialiased=True), 3e-3),
    "rasterize, covariances, fisheye, absgrad": (_rasterize_with_details, 3e-3),
    "cosine_match, exact": (partial(_match, precision="exact"), 1e-5),
    "cosine_match, half": (partial(_match, precision="half"), 2e-3),
    "cosine_match, int8": (partial(_match, precision="int8"), 5e-3),
    "gcfm_loss": (_gcfm, 1e-4),
    "voxel_fuse, voxel_stats": (_voxels, 1e-4),
    "canny": (_canny, 0.0),
    "adam_step": (_adam, 1e-4),
    "l1_ssim": (_ssim, 1e-4),
    "rotary code, bfloat16": (partial(_rotary, dtype=torch.bfloat16), 1e-3),
    "rotary code, float16": (partial(_rotary, dtype=torch.float16), 1e-4),
    "VGG activation": (_vgg_activation, 0.0),
}


@dataclass(frozen=True)
class Comparison:
    name: str
    error: float  # the worst output's |device - CPU| / |CPU|; NaN if the device raised
    tolerance: float
    failure: str = ""  # what the device raised

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def results(name: str, device: torch.device) -> list[Tensor]:
    """One case's outputs and gradients, as float64 on the CPU."""
    with torch.enable_grad():
        return [tensor.detach().cpu().double() for tensor in CASES[name][0](_Inputs(device))]


def compare(name: str, device: torch.device, expected: list[Tensor]) -> Comparison:
    tolerance = CASES[name][1]
    try:
        pairs = zip(results(name, device), expected, strict=True)
        errors = torch.stack([(got - want).norm() / want.norm() for got, want in pairs])
    except RuntimeError as error:
        return Comparison(name, float("nan"), tolerance, str(error).partition("\n")[0])
    return Comparison(name, errors.max().item(), tolerance)


def compare_with_cpu(device: torch.device) -> Iterator[Comparison]:
    for name in CASES:
        yield compare(name, device, results(name, torch.device("cpu")))
