"""Inria's settings, which describe one camera three times over, and the intrinsics that they come to."""

import math
from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor

from gsst.ops.dispatch import widened

_TOLERANCE = 1e-3  # relative, between two descriptions of the camera


class GaussianRasterizationSettings(NamedTuple):
    """One camera. Its matrices act on row vectors, so they are the transposes of the usual ones."""

    image_height: int
    image_width: int
    tanfovx: float
    tanfovy: float
    bg: Tensor  # [D]
    scale_modifier: float
    viewmatrix: Tensor  # [4, 4] world to camera
    projmatrix: Tensor  # [4, 4] world to clip space
    sh_degree: int
    campos: Tensor  # [3]
    prefiltered: bool = False  # this and `debug` change no image, and are not read
    debug: bool = False
    antialiasing: bool | None = None  # left out, it selects the first release, which returns no depth


def intrinsics(settings: GaussianRasterizationSettings, uses_campos: bool) -> Tensor:
    """[1, 3, 3] in pixels, if the descriptions agree. Plain floats are quicker than tensors at this size."""
    view, projection = widened(settings.viewmatrix), settings.projmatrix
    for name, matrix in (("viewmatrix", view), ("projmatrix", projection)):
        if matrix.shape != (4, 4):
            raise ValueError(
                f"GaussianRasterizer: expected {name} to be [4, 4], but got {list(matrix.shape)}"
            )
    # Each of these is a coordinate as an affine function of the world's.
    right, down, forward, _ = zip(*view.tolist(), strict=True)
    clip_x, clip_y, _, clip_w = zip(*projection.tolist(), strict=True)
    # A product that was taken under autocast has lost digits.
    tolerance = max(_TOLERANCE, 4 * torch.finfo(projection.dtype).eps)
    unit = math.hypot(*forward[:3])
    slack = tolerance * (1 + math.hypot(right[3], down[3], forward[3]) / unit)  # in world units

    def require_match(actual: Sequence[float], expected: Sequence[float]) -> None:
        size = math.hypot(*expected[:3])
        if (
            math.dist(actual[:3], expected[:3]) > tolerance * size
            or abs(actual[3] - expected[3]) > slack * size
        ):
            raise NotImplementedError(
                "GaussianRasterizer: projmatrix must be viewmatrix times a pinhole projection with no skew, "
                "whose field of view is that of tanfovx and tanfovy."
            )

    def focal_and_principal(
        clip: Sequence[float], axis: Sequence[float], tangent: float, pixels: int
    ) -> tuple[float, float]:
        shift = (_dot(clip[:3], forward[:3]) - _dot(axis[:3], forward[:3]) / tangent) / unit**2
        require_match(clip, [own / tangent + shift * z for own, z in zip(axis, forward, strict=True)])
        return pixels / 2 / tangent, pixels / 2 * (1 + shift)

    require_match(clip_w, forward)
    fx, cx = focal_and_principal(clip_x, right, float(settings.tanfovx), settings.image_width)
    fy, cy = focal_and_principal(clip_y, down, float(settings.tanfovy), settings.image_height)
    if uses_campos:
        campos = [*settings.campos.flatten().tolist(), 1]
        if (
            len(campos) != 4
            or math.hypot(*(_dot(campos, axis) for axis in (right, down, forward))) > slack * unit
        ):
            raise NotImplementedError("GaussianRasterizer: campos must be the centre of viewmatrix's camera.")
        if settings.campos.requires_grad and not view.requires_grad:
            raise NotImplementedError("GaussianRasterizer: campos takes a gradient only through viewmatrix.")
    if projection.requires_grad:
        return _recorded_intrinsics(settings).to(view)
    return view.new_tensor([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]])


def _recorded_intrinsics(settings: GaussianRasterizationSettings) -> Tensor:
    """The same matrix as a function of the two tensors, so that a learnt lens gets its gradient."""
    lens = torch.linalg.solve(settings.viewmatrix[:3, :3].double(), settings.projmatrix[:3].double())
    x, y, _, w = lens.unbind(1)
    return torch.stack([(x + w) * (settings.image_width / 2), (y + w) * (settings.image_height / 2), w])[None]


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(map(mul, first, second))
