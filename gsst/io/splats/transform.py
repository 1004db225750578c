"""Moves a scene: positions, shapes and view-dependent colour together."""

from dataclasses import replace
from math import factorial, pi, sqrt

import numpy as np

from gsst.io.splats.blocks import for_blocks
from gsst.io.splats.gaussians import NORMALS, Gaussians
from gsst.scene.rotations import matrices_to_quats, quats_to_matrices


def _quaternions(rotations: np.ndarray) -> np.ndarray:
    """[N, 4] wxyz from [N, 3, 3]. A mirror is negated first, which leaves an ellipsoid as it is."""
    return matrices_to_quats(rotations * np.sign(np.linalg.det(rotations))[:, None, None])


def _harmonics(directions: np.ndarray, degree: int) -> np.ndarray:
    """[N, K] values of Inria's real basis."""
    x, y, z = directions.T
    values = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            m = abs(order)
            norm = sqrt(
                (2 * band + 1) / (2 * pi if m else 4 * pi) * factorial(band - m) / factorial(band + m)
            )
            around = (-x - 1j * y) ** m
            along = np.polynomial.Legendre.basis(band).deriv(m)(z)
            values.append(norm * along * (around.imag if order < 0 else around.real))
    return np.stack(values, axis=1)


def _harmonic_rotation(rotation: np.ndarray, degree: int) -> np.ndarray:
    """[K, K] mixing of coefficients, such that a turned direction sees the colour that it saw before."""
    directions = np.random.default_rng(0).normal(size=(128, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    mixing = np.linalg.lstsq(_harmonics(directions @ rotation.T, degree), _harmonics(directions, degree))[0]
    return mixing.round(10)  # Quarter and half turns are then exact.


def transform_in_place(scene: Gaussians, matrix: np.ndarray) -> None:
    """Applies a [4, 4] affine map, which may mirror and stretch."""
    linear, shift = matrix[:3, :3], matrix[:3, 3]
    left, stretches, right = np.linalg.svd(linear)
    rotation = left @ right
    is_similarity = stretches[2] >= stretches[0] * (1 - 1e-5)
    w, x, y, z = _quaternions(rotation[None])[0]
    product = np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]], np.float32)
    mixing = _harmonic_rotation(rotation, scene.sh_degree).astype(np.float32)
    signs = np.diagonal(mixing).repeat(3).reshape(-1, 3)
    only_signs = np.count_nonzero(mixing) == np.count_nonzero(np.diagonal(mixing))

    def move(rows: slice) -> None:
        block = scene[rows]
        block.means[:] = block.means @ linear.T + shift
        block.sh[:] = block.sh * signs if only_signs else mixing @ block.sh
        if is_similarity:
            block.quats[:] = block.quats @ product
            block.log_scales[:] += np.log(stretches[0])
            return
        axes = linear @ quats_to_matrices(block.quats) * np.exp(block.log_scales, dtype=np.float64)[:, None]
        sound = np.isfinite(axes).all(axis=(1, 2))
        turns, lengths, _ = np.linalg.svd(axes[sound])
        block.quats[sound], block.log_scales[sound] = _quaternions(turns), np.log(lengths)

    for_blocks(move, len(scene))


def flipped(scene: Gaussians) -> Gaussians:
    """Half a turn about x, between right-down-forward and right-up-back axes. It reuses the arrays."""
    transform_in_place(scene, np.diag([1.0, -1.0, -1.0, 1.0]))
    turned = {name: -scene.extras[name] for name in NORMALS[1:] if name in scene.extras}
    return replace(scene, world=scene.world.flipped(), extras={**scene.extras, **turned})
