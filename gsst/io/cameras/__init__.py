"""Cameras from a path, or from beside a scene."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gsst.errors import GsstError
from gsst.io.cameras import colmap
from gsst.io.cameras.calibration import Calibration
from gsst.io.cameras.camera_files import (
    CameraFile,
    camera_files_beside,
    camera_files_in,
    dataparser_files,
    folders_around,
    gsplat_normalises,
    read_camera_file,
)
from gsst.io.cameras.cameras_json import save_cameras
from gsst.io.cameras.gsplat_world import find_normalisation
from gsst.io.cameras.transforms_json import read_dataparser
from gsst.io.files import reading
from gsst.io.splats.fit import core, sample
from gsst.io.splats.folders import find_splat_file
from gsst.scene.cameras import Cameras
from gsst.scene.settings import Vector
from gsst.scene.splats import Splats

__all__ = ["CameraSet", "camera_sets", "find_cameras", "load_cameras", "save_cameras"]

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class CameraSet:
    """Cameras that may be in a scene's frame. Only rendering can tell."""

    cameras: Cameras
    source: Path


@dataclass(frozen=True, eq=False)
class _Clues:
    """What tells how a scene's world differs from that of its capture."""

    dataparsers: list[Path]
    normalised: bool | None  # by gsplat, if its settings are there to say
    means: np.ndarray | None  # a sample of the scene's
    offset: Vector | None

    @staticmethod
    def gather(folders: list[Path], splats: Splats | None) -> "_Clues":
        means = sample(splats.means.float().numpy(force=True)) if splats else None
        means = None if means is None else means[np.isfinite(means).all(axis=1)]
        return _Clues(
            dataparser_files(folders),
            gsplat_normalises(folders),
            means if means is not None and len(means) else None,
            splats.world.offset if splats else None,
        )


def load_cameras(path: Path | str) -> Cameras:
    """Reads a camera file, a COLMAP model or the most trusted of those in a folder, in its own frame."""
    return read_camera_file(_files_at(Path(path))[0]).calibration.cameras()


def camera_sets(
    path: Path | str, scene: Path | str | None = None, splats: Splats | None = None
) -> Iterator[CameraSet]:
    """Every reading of the cameras at `path`, most trusted first. `scene` is the path of `splats`."""
    first, *others = _files_at(Path(path))
    splat = find_splat_file(scene) if scene is not None else None
    folders = [*(folders_around(splat) if splat else []), Path(path) if Path(path).is_dir() else first.parent]
    clues = _Clues.gather(list(dict.fromkeys(folder.absolute() for folder in folders)), splats)
    yield from _readings(first, clues)
    yield from _readable(others, clues)


def find_cameras(scene: Path | str, splats: Splats | None = None) -> Iterator[CameraSet]:
    """Every set of cameras beside a splat, most trusted first. Each is read only when it is asked for."""
    if splat := find_splat_file(scene):
        with reading(splat.parent, "a folder"):
            files = list({file.resolve(): file for file in camera_files_beside(splat)}.values())
            clues = _Clues.gather(folders_around(splat), splats)
        yield from _readable(files, clues)


def _files_at(path: Path) -> list[Path]:
    with reading(path, "cameras"):
        files = camera_files_in(path) if path.is_dir() else [path]
    if not files:
        raise GsstError(
            f"{path} holds no cameras. Give a folder with a cameras.json, a COLMAP model, a transforms.json "
            "or a poses_bounds.npy."
        )
    return files


def _readable(files: Iterable[Path], clues: _Clues) -> Iterator[CameraSet]:
    for file in files:
        try:
            yield from _readings(file, clues)
        except GsstError as error:
            logger.warning("Skipping these cameras: %s", error)


def _readings(path: Path, clues: _Clues) -> Iterator[CameraSet]:
    file = read_camera_file(path)
    source = file.path.parent if file.is_colmap else file.path
    with reading(path, "cameras"):
        original = file.calibration if file.to_original is None else file.calibration.moved(file.to_original)
        # Trainers read datasets; a cameras.json is written for a finished splat.
        if not path.name.endswith("cameras.json"):
            for dataparser in clues.dataparsers:
                yield CameraSet(original.moved(read_dataparser(dataparser)).cameras(), source)
            if (matrix := _gsplat_normalisation(file, clues)) is not None:
                logger.info(f"The scene is in gsplat's normalised world, so {source} is moved into it.")
                yield CameraSet(file.calibration.moved(matrix).cameras(), source)
    yield CameraSet(_near_scene(file.calibration, clues).cameras(), source)
    if original is not file.calibration:
        yield CameraSet(original.cameras(), source)


def _gsplat_normalisation(file: CameraFile, clues: _Clues) -> np.ndarray | None:
    if clues.normalised is False or (clues.normalised is None and clues.means is None):
        return None
    cloud = None
    with suppress(GsstError):  # Damaged points are no reason to lose the cameras.
        cloud = colmap.read_points(file.path.parent, file.path.suffix) if file.is_colmap else None
    if cloud is not None and len(cloud[0]):
        declared = bool(clues.normalised)
        return find_normalisation(file.calibration.poses, cloud[0], clues.means, declared=declared)
    if clues.normalised:
        logger.warning(
            f"gsplat normalised this scene's world by its capture's points, which {file.path} does not come "
            "with, so these views may be wrong. Give the whole COLMAP model, with its points3D, as --cameras."
        )
    return None


def _near_scene(calibration: Calibration, clues: _Clues) -> Calibration:
    """Less the offset that reconstruction took from georeferenced poses, if that brings them closer."""
    offset = clues.offset or calibration.far_offset()
    if offset is None or clues.means is None:
        return calibration
    apart = np.median(calibration.poses[:, :, 3], axis=0) - core(clues.means)[0]
    return calibration.less(offset) if np.linalg.norm(apart - offset) < np.linalg.norm(apart) else calibration
