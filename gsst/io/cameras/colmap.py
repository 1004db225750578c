"""COLMAP's sparse models, binary and text. `images` has every full pose, so rigs and frames are not read."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gsst.errors import GsstError
from gsst.io.cameras.calibration import Calibration, LensModel, Sensor
from gsst.io.files import natural_key, reading
from gsst.io.limits import check_camera_count, check_gaussian_count
from gsst.scene.rotations import quats_to_matrices

# In order of id: how many parameters a model has, and how many of them are focal lengths.
_MODELS = {
    "SIMPLE_PINHOLE": (3, 1),
    "PINHOLE": (4, 2),
    "SIMPLE_RADIAL": (4, 1),
    "RADIAL": (5, 1),
    "OPENCV": (8, 2),
    "OPENCV_FISHEYE": (8, 2),
    "FULL_OPENCV": (12, 2),
    "FOV": (5, 2),
    "SIMPLE_RADIAL_FISHEYE": (4, 1),
    "RADIAL_FISHEYE": (5, 1),
    "THIN_PRISM_FISHEYE": (12, 2),
    "RAD_TAN_THIN_PRISM_FISHEYE": (16, 2),
    "SIMPLE_DIVISION": (4, 1),
    "DIVISION": (5, 2),
    "SIMPLE_FISHEYE": (3, 1),
    "FISHEYE": (4, 2),
    "EUCM": (6, 2),
    "EQUIRECTANGULAR": (2, 0),
}
_CAMERA, _IMAGE, _POINT = struct.Struct("<IiQQ"), struct.Struct("<I7dI"), struct.Struct("<Q3d3BdQ")
_COUNT = struct.Struct("<Q")
_KEYPOINT = np.dtype([("x", "<f8"), ("y", "<f8"), ("point", "<i8")])
_OBSERVATION_BYTES = 8

# A view's name, its camera's id, and its wxyz rotation and translation from world to camera.
_View = tuple[str, int, tuple[float, ...]]


def model_suffix(folder: Path) -> str | None:
    """ ".bin" or ".txt" if the folder holds a model."""
    for suffix in (".bin", ".txt"):
        if (folder / f"cameras{suffix}").is_file() and (folder / f"images{suffix}").is_file():
            return suffix
    return None


def read(folder: Path, suffix: str, keypoints: dict[str, np.ndarray] | None = None) -> Calibration:
    """The views in order of name. `keypoints`, if given, is filled with each view's."""
    cameras, images = folder / f"cameras{suffix}", folder / f"images{suffix}"
    with reading(cameras, "COLMAP cameras"):
        sensors = dict(_binary_cameras(cameras) if suffix == ".bin" else _text_cameras(cameras))
    with reading(images, "COLMAP images"):
        views = (_binary_views if suffix == ".bin" else _text_views)(images, keypoints)
        views.sort(key=lambda view: natural_key(view[0]))
        for name, camera, _ in views:
            if camera not in sensors:
                raise ValueError(f"{name!r} uses camera {camera}, which {cameras.name} lacks")
        numbers = np.array([pose for _, _, pose in views]).reshape(-1, 7)
        to_world = quats_to_matrices(numbers[:, :4]).transpose(0, 2, 1)
        poses = np.concatenate([to_world, -to_world @ numbers[:, 4:, None]], axis=2)
        return Calibration([name for name, _, _ in views], poses, [sensors[camera] for _, camera, _ in views])


def read_points(folder: Path, suffix: str) -> tuple[np.ndarray, np.ndarray] | None:
    """[P, 3] float64 positions and [P, 3] colours in 0..1, if the model has a file of points."""
    points = _point_table(folder, suffix)
    return None if points is None else (points[:, 1:4], points[:, 4:].astype(np.float32) / 255)


def read_sightings(folder: Path, suffix: str) -> tuple[Calibration, list[np.ndarray]]:
    """The views, and for each [n, 5]: where it saw a point, as shares of its size, and the point."""
    keypoints: dict[str, np.ndarray] = {}
    calibration, points = read(folder, suffix, keypoints), _point_table(folder, suffix)
    if points is None or not len(points):
        return calibration, [np.empty((0, 5))] * len(calibration)
    points, sightings = points[points[:, 0].argsort()], []
    numbers = np.ascontiguousarray(points[:, 0])
    for name, sensor in zip(calibration.names, calibration.sensors, strict=True):
        seen = keypoints.get(name, np.empty(0, _KEYPOINT))
        rows = points[numbers.searchsorted(seen["point"]).clip(max=len(points) - 1)]
        table = np.column_stack([seen["x"] / sensor.width, seen["y"] / sensor.height, rows[:, 1:4]])
        sightings.append(table[(rows[:, 0] == seen["point"]) & np.isfinite(table).all(axis=1)])
    return calibration, sightings


def _point_table(folder: Path, suffix: str) -> np.ndarray | None:
    """[P, 7]: id, position and colour."""
    path = folder / f"points3D{suffix}"
    if not path.is_file() or not path.stat().st_size:
        return None
    with reading(path, "COLMAP points"):
        rows = _binary_points(path) if suffix == ".bin" else (_text_point(line) for line in _lines(path))
        return np.fromiter(rows, np.dtype((np.float64, 7)))


def _sensor(model: str, width: int, height: int, parameters: tuple[float, ...], path: Path) -> Sensor:
    if model not in _MODELS:
        raise GsstError(
            f"{path} uses the unknown camera model {model[:40]!r}. "
            "If the file is sound, `colmap image_undistorter` makes pinhole cameras of it."
        )
    count, focals = _MODELS[model]
    if len(parameters) != count:
        raise ValueError(f"a {model} camera has {len(parameters)} parameters instead of {count}")
    if not focals:
        return Sensor.panorama(width, height)
    cx, cy, *distortion = parameters[focals:]
    return Sensor(
        width, height, parameters[0], parameters[focals - 1], cx, cy, LensModel(model, tuple(distortion))
    )


@contextmanager
def _binary(path: Path, smallest_record: int) -> Iterator[tuple[mmap.mmap, int]]:
    """The file's bytes, mapped because most of them are skipped, and its count of records."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            (count,) = _COUNT.unpack_from(data)
            if count * smallest_record > len(data):
                raise ValueError(f"it is truncated: it declares {count:,} records in {len(data):,} bytes")
            yield data, count
        except (struct.error, OverflowError):
            raise ValueError("it is truncated or damaged") from None


def _binary_cameras(path: Path) -> Iterator[tuple[int, Sensor]]:
    models = dict(enumerate(_MODELS))
    with _binary(path, _CAMERA.size) as (data, count):
        check_camera_count(count, path)
        offset = _COUNT.size
        for _ in range(count):
            camera, number, width, height = _CAMERA.unpack_from(data, offset)
            model = models.get(number, str(number))
            length = _MODELS.get(model, (0, 0))[0]
            parameters = struct.unpack_from(f"<{length}d", data, offset + _CAMERA.size)
            offset += _CAMERA.size + 8 * length
            yield camera, _sensor(model, width, height, parameters, path)


def _binary_views(path: Path, keypoints: dict[str, np.ndarray] | None) -> list[_View]:
    views = []
    with _binary(path, _IMAGE.size) as (data, count):
        check_camera_count(count, path)
        offset = _COUNT.size
        for _ in range(count):
            _, *pose, camera = _IMAGE.unpack_from(data, offset)
            start = offset + _IMAGE.size
            end = data.find(b"\0", start)
            if end >= 0:
                offset = end + 1 + _COUNT.size + _KEYPOINT.itemsize * _COUNT.unpack_from(data, end + 1)[0]
            if end < 0 or offset > len(data):
                raise ValueError("it is truncated or damaged")
            views.append((data[start:end].decode(errors="replace"), camera, tuple(pose)))
            if keypoints is not None:
                keypoints[views[-1][0]] = np.frombuffer(data[end + 1 + _COUNT.size : offset], _KEYPOINT)
    return views


def _binary_points(path: Path) -> Iterator[tuple[float, ...]]:
    with _binary(path, _POINT.size) as (data, count):
        check_gaussian_count(count, path)
        offset = _COUNT.size
        for _ in range(count):
            record = _POINT.unpack_from(data, offset)
            offset += _POINT.size + _OBSERVATION_BYTES * record[-1]
            yield record[:7]


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from (line for line in map(str.strip, file) if line and not line.startswith("#"))


@contextmanager
def _parsing(line: str, layout: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise ValueError(f"the line {line[:80]!r} is not {layout}") from None


def _text_cameras(path: Path) -> Iterator[tuple[int, Sensor]]:
    for count, line in enumerate(_lines(path), 1):
        check_camera_count(count, path)
        with _parsing(line, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS"):
            camera, model, width, height, *rest = line.split()
            number, size, parameters = int(camera), (int(width), int(height)), tuple(map(float, rest))
        yield number, _sensor(model, *size, parameters, path)


def _text_views(path: Path, keypoints: dict[str, np.ndarray] | None) -> list[_View]:
    views: list[_View] = []
    after_pose = False
    for line in _lines(path):
        fields = line.split(maxsplit=9)
        # A pose is followed by a line of keypoints, unless that was empty and an editor removed it.
        if after_pose and _are_keypoints(fields):
            after_pose = False
            if keypoints is not None:
                columns = np.array(line.split(), float).reshape(-1, 3).T
                keypoints[views[-1][0]] = np.rec.fromarrays(columns, dtype=_KEYPOINT)
            continue
        with _parsing(line, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"):
            _, qw, qx, qy, qz, tx, ty, tz, camera, name = fields
            views.append((name, int(camera), tuple(map(float, (qw, qx, qy, qz, tx, ty, tz)))))
        check_camera_count(len(views), path)
        after_pose = True
    return views


def _are_keypoints(fields: list[str]) -> bool:
    """Keypoints are triples of numbers, while a pose has nine numbers and then a name."""
    tail = fields[9].split(maxsplit=3)[:3] if len(fields) == 10 else []
    if len(fields) % 3 and len(tail) < 3:
        return False
    try:
        list(map(float, fields[:9] + tail))
    except ValueError:
        return False
    return True


def _text_point(line: str) -> tuple[float, ...]:
    number, x, y, z, red, green, blue = line.split(maxsplit=7)[:7]
    return tuple(map(float, (number, x, y, z, red, green, blue)))
