"""Quaternions (wxyz) and rotation matrices, as tensors or numpy arrays. Nothing here imports torch."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", "Tensor", np.ndarray)


def quats_to_matrices(quats: Array) -> Array:
    """[..., 4] of any length to [..., 3, 3]. A zero quaternion gives the identity."""
    w, x, y, z = _library(quats).moveaxis(_unit(quats), -1, 0)
    return _matrices(
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    )


def matrices_to_quats(matrices: Array) -> Array:
    """[..., 3, 3] rotations to [..., 4] unit quaternions."""
    library = _library(matrices)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = library.moveaxis(matrices, (-2, -1), (0, 1))
    # Row i is the quaternion times four times its component i, so the largest diagonal is the most exact.
    multiples = _matrices(
        [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
        [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
        [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
        [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
    )
    best = multiples.diagonal(0, -2, -1).argmax(-1)[..., None, None]
    take = np.take_along_axis if library is np else library.take_along_dim
    return _unit(take(multiples, best, -2)[..., 0, :])


def _library(values: Any) -> Any:
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["torch"]


def _unit(rows: Any) -> Any:
    return rows / _library(rows).linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _matrices(*rows: list[Any]) -> Any:
    stack = _library(rows[0][0]).stack
    return stack([stack(row, -1) for row in rows], -2)
