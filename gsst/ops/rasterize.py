"""`torch.ops.gsst.rasterize`: projection, tile lists and blending, joined by autograd."""

from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor

from gsst.ops.dispatch import composite, waits_for_stream
from gsst.ops.rasterize_stages import Arguments, Details, Rendering, blend, project

__all__ = ["DetailedRendering", "Rendering", "pair_counts", "rasterize", "rasterize_with_details"]

_Fields = ParamSpec("_Fields")
_Result = TypeVar("_Result")


class DetailedRendering(NamedTuple):
    """The images, and where each Gaussian fell in each camera. One that was culled has zeros."""

    color: Tensor
    depth: Tensor
    alpha: Tensor
    radii: Tensor  # [C, N, 2] int32: half the width and height of the box that it reaches, rounded up
    centers: Tensor  # [C, N, 2] in pixels; the images' gradient passes through it
    depths: Tensor  # [C, N] z in the camera's frame


def _taking(
    fields: Callable[_Fields, Arguments], run: Callable[[Arguments], _Result]
) -> Callable[_Fields, _Result]:
    """`run` as a function of the fields of its argument."""

    def function(*values: _Fields.args, **named: _Fields.kwargs) -> _Result:
        return run(fields(*values, **named))

    function.__doc__ = run.__doc__
    return function


def _rasterize(arguments: Arguments) -> Rendering:
    """Renders Gaussians from a batch of cameras. It takes the fields of `rasterize_stages.Arguments`."""
    return blend(project(arguments).records, arguments)


def _rasterize_with_details(arguments: Arguments) -> DetailedRendering:
    """`rasterize`, and what its projection found of each Gaussian."""
    records, radii, centers, depths = project(arguments, Details.BOXES)
    return DetailedRendering(*blend(records, arguments, centers), radii, centers, depths)


rasterize = _taking(Arguments, _rasterize)
rasterize_with_details = _taking(Arguments, _rasterize_with_details)


def pair_counts(views: int, device: torch.device) -> Tensor:
    """[views] zeros in host memory, where `rasterize` notes how many tile pairs each view had last time."""
    return torch.zeros(views, dtype=torch.int64, device="cpu", pin_memory=device.type == "cuda")


composite("rasterize", rasterize)
composite("rasterize_with_details", rasterize_with_details)
waits_for_stream("rasterize", "rasterize_with_details")
