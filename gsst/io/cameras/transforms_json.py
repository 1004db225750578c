"""The transforms.json of Blender scenes, instant-ngp and nerfstudio, and nerfstudio's changes of frame."""

import logging
import re
from collections.abc import Callable
from functools import cache
from math import tan
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gsst.io.cameras.calibration import FOUR_RADIAL, PANORAMA, Calibration, LensModel, Sensor
from gsst.io.files import read_json, reading, whole_number
from gsst.io.images import photo_size
from gsst.io.images.photos import photo_at
from gsst.io.limits import check_camera_count

_BLENDER_SIZE = 800
_SENSOR_KEYS = (
    *("w", "h", "fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "cx", "cy"),
    *("camera_model", "is_fisheye", "distortion_params", "k1", "k2", "k3", "k4", "p1", "p2"),
)


def read(document: Any, path: Path) -> Calibration:
    """Every listed frame, whether or not its photo exists."""
    frames = document["frames"]
    check_camera_count(len(frames), path)
    names = [_portable(frame.get("file_path", f"{index:05d}")) for index, frame in enumerate(frames)]

    @cache
    def size_of_photos() -> tuple[int, int]:
        if photo := next(filter(None, (photo_at(path.parent / name) for name in names)), None):
            return photo_size(photo, upright=False)
        logging.getLogger("gsst").warning(
            "%s gives no image size and has no photos; assuming a square.", path
        )
        return _BLENDER_SIZE, _BLENDER_SIZE

    shared = {key: document[key] for key in _SENSOR_KEYS if key in document}
    sensors = [_sensor(shared | frame, size_of_photos) for frame in frames]
    poses = np.array([frame["transform_matrix"][:3] for frame in frames], np.float64).reshape(
        len(frames), 3, 4
    )
    return Calibration(names, poses * (1, -1, -1, 1), sensors)  # OpenGL's y is up and its z is back.


def mask_names(document: Any) -> tuple[str | None, ...]:
    """Each frame's mask, as a path from the file's folder."""
    names = (frame.get("mask_path") for frame in document["frames"])
    return tuple(_portable(name) if name else None for name in names)


def _portable(name: str) -> str:
    return str(PurePosixPath(name.replace("\\", "/")))


def _sensor(keys: dict[str, Any], size_of_photos: Callable[[], tuple[int, int]]) -> Sensor:
    if "w" in keys and "h" in keys:
        width, height = whole_number(keys["w"], "w"), whole_number(keys["h"], "h")
    else:
        width, height = size_of_photos()
    if keys.get("camera_model") == PANORAMA:
        return Sensor.panorama(width, height)

    def focal(axis: str, extent: int) -> float | None:
        if f"fl_{axis}" in keys:
            return float(keys[f"fl_{axis}"])
        angle = keys.get(f"camera_angle_{axis}")
        return None if angle is None else extent / 2 / tan(float(angle) / 2)

    focals = [length for length in (focal("x", width), focal("y", height)) if length is not None]
    if not focals:
        raise ValueError("it gives neither fl_x nor camera_angle_x")
    center = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    return Sensor(width, height, focals[0], focals[-1], *center, _lens(keys))


def _lens(keys: dict[str, Any]) -> LensModel:
    named = (keys.get(name, 0) for name in ("k1", "k2", "k3", "k4", "p1", "p2"))
    k1, k2, k3, k4, p1, p2 = map(float, keys.get("distortion_params", named))
    model = keys.get("camera_model", "OPENCV")
    if keys.get("is_fisheye") or model == "OPENCV_FISHEYE":
        return LensModel("OPENCV_FISHEYE", (k1, k2, k3, k4))
    if model not in ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"):
        return LensModel(f"nerfstudio's {model}")
    if k4:
        return LensModel(FOUR_RADIAL, (k1, k2, k3, k4, p1, p2))
    if k3:
        return LensModel("FULL_OPENCV", (k1, k2, p1, p2, k3, 0, 0, 0))
    return LensModel("OPENCV", (k1, k2, p1, p2)) if any((k1, k2, p1, p2)) else LensModel()


def _affine(rows: Any) -> np.ndarray:
    return np.vstack([np.array(rows[:3], np.float64).reshape(3, 4), (0, 0, 0, 1)])


def to_original_frame(document: Any) -> np.ndarray | None:
    """The [4, 4] map back to COLMAP's world, if nerfstudio turned the poses on import."""
    return np.linalg.inv(_affine(document["applied_transform"])) if "applied_transform" in document else None


def read_dataparser(path: Path) -> np.ndarray:
    """The [4, 4] map from the original world to the one in which nerfstudio trains and exports."""
    with reading(path, "nerfstudio's dataparser transform"):
        document = read_json(path)
        matrix = _affine(document["transform"])
        matrix[:3] *= float(document["scale"])
    return matrix


def dataset_of_run(config: Path) -> Path | None:
    """The dataset that a nerfstudio run's config.yml names. It is matched as text: loading it runs code."""
    text = config.read_text(encoding="utf-8", errors="replace")
    found = re.search(r"^ *data: [^\n]{0,80}Path\n((?: *- [^\n]*\n)+)", text, re.MULTILINE)
    return Path(*(line.strip()[2:].strip("'\"") for line in found[1].splitlines())) if found else None
