"""`Splats` as numpy arrays, which is what the formats read and write: converting a file needs no torch."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt, pi, sqrt
from pathlib import Path

import numpy as np

from gsst.errors import GsstError
from gsst.io.splats.blocks import LARGE_BLOCK_ROWS, map_blocks
from gsst.scene.world import World

logger = logging.getLogger("gsst")

SH_DC = 0.5 / sqrt(pi)
MAX_SH_DEGREE = 4
NORMALS = ("nx", "ny", "nz")
SOLID_LOGIT = 12.0  # Stands for opacity 1, and its negative for 0.
FLAT_LOG_SCALE = -20.0  # Stands for a scale of 0.
_MAX_LOG_SCALE = 88.0  # Beyond it the scale is infinite in float32.


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Float32 arrays with the names, shapes and meanings of `Splats`."""

    means: np.ndarray
    quats: np.ndarray
    log_scales: np.ndarray
    opacity_logits: np.ndarray
    sh: np.ndarray
    antialiased: bool = False
    found_sound: bool = False  # A reader tested the rows while they were in cache, which saves a pass.
    world: World = field(default_factory=World)
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def empty(count: int, sh_degree: int, antialiased: bool = False) -> "Gaussians":
        shapes = (3,), (4,), (3,), (), ((sh_degree + 1) ** 2, 3)
        means, quats, log_scales, logits, sh = (np.empty((count, *shape), np.float32) for shape in shapes)
        return Gaussians(means, quats, log_scales, logits, sh, antialiased)

    @staticmethod
    def concatenate(parts: Sequence["Gaussians"]) -> "Gaussians":
        """Joins scenes, padding those of a lower degree with zeros."""
        if len(parts) == 1:
            return parts[0]
        degree = max(part.sh_degree for part in parts)
        joined = Gaussians.empty(sum(map(len, parts)), degree, parts[0].antialiased)
        joined.sh.fill(0)
        start = 0
        for part in parts:
            target = joined[start : start + len(part)]
            target = replace(target, sh=target.sh[:, : part.sh.shape[1]])
            for name, array in target.arrays().items():
                array[:] = getattr(part, name)
            start += len(part)
        return joined

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: slice | np.ndarray) -> "Gaussians":
        """A view for a slice, a copy for an array of indices."""

        def chosen(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {
                name: array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)
                for name, array in arrays.items()
            }

        return Gaussians(
            **chosen(self.arrays()),
            antialiased=self.antialiased,
            found_sound=False,
            world=self.world,
            extras=chosen(self.extras),
        )

    def with_degree(self, degree: int) -> "Gaussians":
        """Drops the harmonics above `degree`, or adds zeros up to it."""
        missing = (degree + 1) ** 2 - self.sh.shape[1]
        sh = (
            np.pad(self.sh, ((0, 0), (0, missing), (0, 0)))
            if missing > 0
            else self.sh[:, : (degree + 1) ** 2]
        )
        return replace(self, sh=sh)

    @property
    def sh_degree(self) -> int:
        return isqrt(self.sh.shape[1]) - 1

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


def sh_degree_of(rest_count: int) -> int:
    """The degree that has this many numbers beyond the base colour."""
    for degree in range(MAX_SH_DEGREE + 1):
        if rest_count == 3 * ((degree + 1) ** 2 - 1):
            return degree
    raise ValueError(f"it has {rest_count} f_rest columns, where 0, 9, 24, 45 or 72 are possible")


def channel_major(sh_degree: int) -> np.ndarray:
    """For each of PLY's f_rest columns (all red, then green, then blue), its place in a flat row of `sh`."""
    return np.arange(3 * (sh_degree + 1) ** 2).reshape(-1, 3)[1:].T.ravel()


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(opacities: np.ndarray) -> np.ndarray:
    """Finite for 0, 1 and anything beyond them."""
    inside = np.clip(opacities, 0, 1)
    with np.errstate(divide="ignore"):
        return np.clip(np.log(inside) - np.log1p(-inside), -SOLID_LOGIT, SOLID_LOGIT)


def report_opacities_above_one(count: int, path: Path) -> None:
    if count:
        logger.warning("%s: clamped %s opacities above 1 to 1.", path, f"{count:,}")


def is_sound(block: Gaussians) -> bool:
    return bool(
        all(np.isfinite(array).all() for array in block.arrays().values())
        and block.log_scales.max() <= _MAX_LOG_SCALE
        and (block.quats[:, 0].all() or block.quats.any(axis=1).all())
    )


def mended(scene: Gaussians, path: Path) -> Gaussians:
    """The scene with every number finite: what has a meaning is clamped, and other rows are dropped."""
    if not (
        scene.found_sound or all(map_blocks(lambda rows: is_sound(scene[rows]), len(scene), LARGE_BLOCK_ROWS))
    ):
        scene = _mend_rows(scene, path)
    _report_activated(scene, path)
    return scene


def _mend_rows(scene: Gaussians, path: Path) -> Gaussians:
    quats = scene.quats.copy()
    quats[~quats.any(axis=1), 0] = 1  # Trainers draw a zero quaternion as no rotation.
    scene = replace(
        scene,
        quats=quats,
        log_scales=np.nan_to_num(scene.log_scales, nan=np.nan, posinf=np.nan, neginf=FLAT_LOG_SCALE),
        opacity_logits=np.nan_to_num(
            scene.opacity_logits, nan=np.nan, posinf=SOLID_LOGIT, neginf=-SOLID_LOGIT
        ),
    )

    def usable(rows: slice) -> np.ndarray:
        block = scene[rows]
        finite = [np.isfinite(array).reshape(len(block), -1).all(axis=1) for array in block.arrays().values()]
        return np.all(finite, axis=0) & (block.log_scales <= _MAX_LOG_SCALE).all(axis=1)

    kept = np.flatnonzero(np.concatenate(list(map_blocks(usable, len(scene)))))
    if len(kept) == len(scene):
        return scene
    if not len(kept):
        raise GsstError(f"{path}: every Gaussian holds NaN or infinite values. Train or export it again.")
    dropped, total = f"{len(scene) - len(kept):,}", f"{len(scene):,}"
    logger.warning("%s: dropped %s of %s Gaussians that hold NaN or infinite values.", path, dropped, total)
    return scene[kept]


def _report_activated(scene: Gaussians, path: Path) -> None:
    def looks_activated(part: Gaussians) -> bool:
        logits = part.opacity_logits
        return bool((part.log_scales > 0).all() and ((logits >= 0) & (logits <= 1)).all())

    if len(scene) and looks_activated(scene[:256]) and looks_activated(scene):
        logger.warning(
            "%s: all opacities lie in 0..1 and all scales are positive, so they may be activated values "
            "where logits and logarithms belong. If so, every Gaussian will be drawn far too large.",
            path,
        )
