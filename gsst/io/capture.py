"""A capture: photos with their cameras and lenses, and sparse points where there are any."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.cameras import colmap
from gsst.io.cameras.calibration import LensModel, Sensor
from gsst.io.cameras.camera_files import CameraFile, camera_files_in, read_camera_file
from gsst.io.files import companion, natural_key, reading
from gsst.io.images import photo_size
from gsst.io.images.masks import check_mask_shape, find_masks
from gsst.io.images.photos import list_photos, match_by_name, match_by_order, photo_at, same_shape
from gsst.io.splats import ply
from gsst.scene.cameras import Cameras
from gsst.scene.settings import Vector

__all__ = ["Capture", "LensModel", "has_poses", "load_capture"]

logger = logging.getLogger("gsst")

_PHOTO_FOLDERS = ("images", "images_2", "images_4", "images_8", "input", "rgb")
_MODEL_FOLDERS = ("sparse", "colmap", "distorted")


@dataclass(frozen=True, eq=False)
class Capture:
    """The views that have a photo, in order of name."""

    cameras: Cameras  # at the size at which each photo is stored, and named after it
    photos: tuple[Path, ...]
    lenses: tuple[LensModel, ...]
    points: Tensor | None  # [P, 3]
    colors: Tensor | None  # [P, 3] in 0..1
    source: Path
    masks: tuple[Path | None, ...] = ()  # one for each view, or none
    upright: bool = False  # Poses describe the pixels as stored, unless their sizes show otherwise.
    offset: Vector | None = None  # taken from georeferenced poses and points


def _camera_files(path: Path) -> list[Path]:
    """cameras.json comes last here: it has no lens and no points."""
    with reading(path, "a capture"):
        files = camera_files_in(path) if path.is_dir() else [path]
    return sorted(files, key=lambda file: file.name == "cameras.json")


def has_poses(folder: Path | str) -> bool:
    return Path(folder).is_dir() and bool(_camera_files(Path(folder)))


def load_capture(folder: Path | str, *, photos: Path | str | None = None, with_masks: bool = True) -> Capture:
    """Reads a capture's folder, or one camera file in it. Only the photos' headers are read."""
    files = _camera_files(Path(folder))
    if not files:
        raise GsstError(f"{folder} has no poses: no COLMAP model, transforms.json or poses_bounds.npy.")
    file = read_camera_file(files[0])
    with reading(Path(folder), "a capture"):
        matches = _match_photos(file, None if photos is None else Path(photos))
    if missing := len(file.calibration) - len(matches):
        logger.warning(
            "%s: skipping %d of %d views that have no photo.", file.path, missing, len(file.calibration)
        )
    views = sorted(matches, key=lambda view: natural_key(matches[view]))
    paths = tuple(matches[view] for view in views)
    offset = file.calibration.far_offset()
    calibration = file.calibration.select(views).less(offset)
    sensors, upright = _fit_to_photos(calibration.sensors, paths)
    masks = _masks(file, views, paths, None if photos is None else Path(photos)) if with_masks else ()
    for mask, sensor in zip(masks, sensors, strict=False):
        if mask:
            check_mask_shape(mask, photo_size(mask, upright=True), (sensor.width, sensor.height))
    names = [path.name for path in paths] if file.path.suffix == ".npy" else calibration.names
    cameras = replace(calibration, names=names, sensors=sensors).cameras()
    lenses = tuple(sensor.lens for sensor in sensors)
    source = file.path.parent if file.is_colmap else file.path
    return Capture(cameras, paths, lenses, *_points(file, offset), source, masks, upright, offset)


def _roots(file: CameraFile) -> list[Path]:
    """The camera file's folder, and those above it up to the capture's."""
    roots = [file.path.absolute().parent]
    while file.is_colmap and (roots[-1].name in _MODEL_FOLDERS or roots[-1].parent.name == "sparse"):
        roots.append(roots[-1].parent)
    return roots


def _photo_folders(file: CameraFile) -> list[Path]:
    roots = _roots(file)
    # Inria's script keeps the first model in `distorted`. Its photos are `input`; `images` are undistorted.
    names = ["input"] if any(root.name == "distorted" for root in roots) else _PHOTO_FOLDERS
    return [folder for root in roots for name in names if (folder := root / name).is_dir()] + roots


def _match_photos(file: CameraFile, given: Path | None) -> dict[int, Path]:
    names, has_names = file.calibration.names, file.path.suffix != ".npy"
    best: dict[int, Path] = {}
    if given is None and file.path.suffix == ".json":  # Its names are paths from its own folder.
        best = {
            view: photo for view, name in enumerate(names) if (photo := photo_at(file.path.parent / name))
        }
    for folder in _photo_folders(file) if given is None else [given]:
        if len(best) == len(names):
            break
        photos = list_photos(folder, nested=has_names and (folder == given or folder.name in _PHOTO_FOLDERS))
        matches = match_by_name(names, photos, folder) if has_names else {}
        if not matches and not best and len(photos) == len(names):
            by_row = dict(enumerate(sorted(photos, key=str)))
            matches = match_by_order(names, photos, folder) if has_names else by_row
        if len(matches) > len(best):
            best = matches
    if not best:
        example = f", named like {names[0]!r}," if has_names else ""
        raise GsstError(
            f"Found no photos for the {len(names):,} views of {file.path}. "
            f"Put one for each{example} in {given or 'a folder `images` in the capture'}."
        )
    return best


def _fit_to_photos(sensors: Sequence[Sensor], photos: Sequence[Path]) -> tuple[list[Sensor], bool]:
    """The cameras at their photos' sizes, and whether the photos must be turned upright for that."""

    def fit(upright: bool) -> tuple[list[Sensor], bool]:
        return [
            _fitted(sensor, photo, upright) for sensor, photo in zip(sensors, photos, strict=True)
        ], upright

    try:
        return fit(upright=False)
    except GsstError:
        with suppress(GsstError):  # Most converters turn a HEIC photo upright before COLMAP sees it.
            return fit(upright=True)
        raise


def _masks(
    file: CameraFile, views: Sequence[int], photos: Sequence[Path], given: Path | None
) -> tuple[Path | None, ...]:
    names = [file.mask_names[view] for view in views] if file.mask_names else []
    roots = _roots(file)
    if given:
        roots += [given.parent if given.name in _PHOTO_FOLDERS else given]
    return find_masks(photos, roots, [file.path.parent / name if name else None for name in names])


def _fitted(sensor: Sensor, photo: Path, upright: bool) -> Sensor:
    """The camera at the photo's size, which must be its own size scaled and rounded."""
    width, height = photo_size(photo, upright=upright)
    if not same_shape((width, height), (sensor.width, sensor.height)):
        cause = (
            "turned" if same_shape((height, width), (sensor.width, sensor.height)) else "cropped or stretched"
        )
        raise GsstError(
            f"{photo} is {width} x {height} pixels but its camera is {sensor.width} x {sensor.height}, so it "
            f"was {cause} after the poses were found. Use the original photos, or find the poses again."
        )
    return sensor.scaled_to(width, height)


def _points(file: CameraFile, offset: Vector | None) -> tuple[Tensor | None, Tensor | None]:
    found: tuple[np.ndarray, np.ndarray | None] | None = None
    if file.is_colmap:
        found = colmap.read_points(file.path.parent, file.path.suffix)
    name = "points3D.ply" if file.is_colmap else file.points_name
    if found is None and name:
        with reading(file.path.parent / name, "a point cloud"):
            cloud = companion(file.path.parent, name)
            found = ply.read_points(cloud) if cloud.is_file() else None
    if found is None:
        return None, None
    with np.errstate(all="ignore"):  # Damaged points overflow, and are dropped below.
        points = (found[0] - (offset or 0)).astype(np.float32)
    colors = np.full_like(points, 0.5) if found[1] is None else found[1]
    finite = np.isfinite(points).all(axis=1) & np.isfinite(colors).all(axis=1)
    if not finite.any():
        return None, None
    return torch.from_numpy(points[finite]), torch.from_numpy(colors[finite]).float()
