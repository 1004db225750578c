"""Reads glTF's KHR_gaussian_splatting, from .glb or .gltf, into a PLY's axes."""

import base64
import json
import logging
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from gsst.errors import GsstError
from gsst.io.files import companion, whole_number
from gsst.io.limits import check_gaussian_count
from gsst.io.splats.blocks import for_blocks
from gsst.io.splats.gaussians import MAX_SH_DEGREE, SH_DC, Gaussians, logit, report_opacities_above_one
from gsst.io.splats.transform import transform_in_place
from gsst.scene.rotations import quats_to_matrices
from gsst.scene.world import World

_EXTENSION = "KHR_gaussian_splatting"
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
_TO_PLY_AXES = np.diag([-1.0, -1.0, 1.0, 1.0])
_COMPRESSIONS = ("draco", "meshopt", "spz")


def read_binary(path: Path) -> Gaussians:
    data = np.fromfile(path, np.uint8)
    _, version, size, text_size = struct.unpack_from("<4sIII", data.data)
    if version != 2:
        raise ValueError(f"it is version {version}, not 2")
    if size > len(data):
        raise ValueError(f"it is truncated: it declares {size:,} bytes and has {len(data):,}")
    return read(json.loads(data[20 : 20 + text_size].tobytes()), path, data[28 + text_size : size])


def read(document: Any, path: Path, embedded: np.ndarray | None = None) -> Gaussians:
    for name in document.get("extensionsRequired", []):
        if any(word in name.lower() for word in _COMPRESSIONS):
            kind = "an embedded SPZ" if "spz" in name.lower() else "compressed buffers"
            raise GsstError(
                f"{path} keeps its Gaussians in {kind} ({name}), which gsst does not read. "
                "Export it without compression, or as .spz or .ply."
            )
    placed = list(_placed_primitives(document))
    if not placed:
        raise GsstError(
            f"{path} is a glTF file with no {_EXTENSION} data, so it is a mesh or a point cloud. "
            "Export the scene as a Gaussian splat."
        )
    accessors = _Accessors(document, path, embedded)
    counts = [len(accessors.stored(primitive["attributes"]["POSITION"])) for primitive, _ in placed]
    check_gaussian_count(sum(counts), path)
    degree = max(_degree(primitive["attributes"]) for primitive, _ in placed)
    scene, start = Gaussians.empty(sum(counts), degree), 0
    for (primitive, matrix), count in zip(placed, counts, strict=True):
        part, start = scene[start : start + count], start + count
        _decode(primitive["attributes"], accessors, part, path)
        if primitive["extensions"][_EXTENSION].get("colorSpace", "").startswith("lin"):
            logging.getLogger("gsst").warning("%s: converted linear colours to sRGB.", path)
            _to_srgb(part.sh)
        transform_in_place(part, matrix)
    return replace(scene, world=World(usual_up=(0.0, -1.0, 0.0)))  # glTF's +y, after the half turn


def _placed_primitives(document: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Each splat primitive of the default scene, with its [4, 4] map into a PLY's axes."""
    nodes = document.get("nodes", [])
    if document.get("scenes"):
        roots = document["scenes"][document.get("scene", 0)].get("nodes", [])
    else:
        roots = sorted(set(range(len(nodes))).difference(*(node.get("children", []) for node in nodes)))
    pending, seen = [(index, _TO_PLY_AXES) for index in reversed(roots)], set()
    while pending:
        index, parent = pending.pop()
        if index in seen:
            raise ValueError("its nodes do not form a tree")
        seen.add(index)
        node = nodes[index]
        matrix = parent @ _local_matrix(node)
        pending += [(child, matrix) for child in reversed(node.get("children", []))]
        for primitive in document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else []:
            if _EXTENSION in primitive.get("extensions", {}):
                yield primitive, matrix


def _local_matrix(node: Any) -> np.ndarray:
    if "matrix" in node:
        matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T
    else:
        x, y, z, w = node.get("rotation", (0, 0, 0, 1))
        matrix = np.eye(4)
        matrix[:3, :3] = quats_to_matrices(np.array([[w, x, y, z]], np.float64))[0] * node.get("scale", 1)
        matrix[:3, 3] = node.get("translation", 0)
    if not np.isfinite(matrix).all():
        raise ValueError("a node's transform is not finite")
    return matrix


class _Accessors:
    def __init__(self, document: Any, path: Path, embedded: np.ndarray | None) -> None:
        self._document, self._folder, self._embedded = document, path.parent, embedded
        self._buffers: dict[str, np.ndarray] = {}

    def _buffer(self, index: int) -> np.ndarray:
        uri = self._document["buffers"][index].get("uri")
        if uri is None:
            if self._embedded is None:
                raise ValueError("a buffer has no data")
            return self._embedded
        if uri not in self._buffers:
            if uri.startswith("data:"):
                self._buffers[uri] = np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8)
            else:
                self._buffers[uri] = np.fromfile(companion(self._folder, unquote(uri)), np.uint8)
        return self._buffers[uri]

    def stored(self, index: int) -> np.ndarray:
        """A [count, width] view of an accessor's numbers as they lie in their buffer."""
        accessor = self._document["accessors"][index]
        if "sparse" in accessor or "bufferView" not in accessor:
            raise ValueError("it has sparse or compressed accessors")
        view = self._document["bufferViews"][accessor["bufferView"]]
        start = whole_number(view.get("byteOffset", 0), "an offset")
        data = self._buffer(view["buffer"])[start : start + whole_number(view["byteLength"], "a length")]
        dtype, width = np.dtype(_COMPONENTS[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        count = whole_number(accessor["count"], "a count")
        offset = whole_number(accessor.get("byteOffset", 0), "an offset")
        row = width * dtype.itemsize
        stride = whole_number(view.get("byteStride", row), "a stride")
        if stride < row or offset + (count - 1) * stride + row > len(data):
            raise ValueError("an accessor reaches past its data, so the file is truncated or damaged")
        return np.ndarray((count, width), dtype, data.data, offset, (stride, dtype.itemsize))

    def reader(self, index: int, shape: tuple[int, int]) -> Callable[[slice], np.ndarray]:
        """Gives rows of an accessor as numbers, with normalised integers scaled."""
        stored = self.stored(index)
        if stored.shape != shape:
            raise ValueError(f"an attribute has shape {stored.shape} where {shape} belongs")
        if stored.dtype.kind == "f" or not self._document["accessors"][index].get("normalized"):
            return lambda rows: stored[rows].astype(np.float32, copy=False)
        return lambda rows: np.maximum(stored[rows] / np.float32(np.iinfo(stored.dtype).max), -1)


def _coefficient_names(degree: int) -> list[str]:
    return [
        f"{_EXTENSION}:SH_DEGREE_{band}_COEF_{index}"
        for band in range(degree + 1)
        for index in range(2 * band + 1)
    ]


def _degree(attributes: Any) -> int:
    bands = range(1, MAX_SH_DEGREE + 1)
    return max((band for band in bands if f"{_EXTENSION}:SH_DEGREE_{band}_COEF_0" in attributes), default=0)


def _decode(attributes: Any, accessors: _Accessors, part: Gaussians, path: Path) -> None:
    def reader(name: str, width: int) -> Callable[[slice], np.ndarray]:
        return accessors.reader(attributes[name], (len(part), width))

    means, quats = reader("POSITION", 3), reader(f"{_EXTENSION}:ROTATION", 4)
    scales, names = reader(f"{_EXTENSION}:SCALE", 3), _coefficient_names(_degree(attributes))
    opacities = reader(f"{_EXTENSION}:OPACITY", 1)
    has_harmonics = names[0] in attributes
    if has_harmonics:
        colors = [reader(name, 3) for name in names]
    else:
        colors = [reader("COLOR_0", accessors.stored(attributes["COLOR_0"]).shape[1])]
    above_one: list[int] = []

    def decode(rows: slice) -> None:
        block = part[rows]
        if (scales(rows) < 0).any():
            raise GsstError(
                f"{path} has negative scales, so it may follow a draft of {_EXTENSION} that stored "
                "logarithms. Export it again with a current tool, or as a PLY."
            )
        block.means[:], block.quats[:] = means(rows), quats(rows).take([3, 0, 1, 2], axis=1)
        block.log_scales[:], block.opacity_logits[:] = np.log(scales(rows)), logit(opacities(rows)[:, 0])
        above_one.append(int(np.count_nonzero(opacities(rows) > 1)))
        # Copying a colour as one 12-byte item is several times faster than number by number.
        slots = block.sh.view("V12")
        for index, color in enumerate(colors):
            slots[:, index] = np.ascontiguousarray(color(rows)[:, :3], np.float32).view("V12")
        block.sh[:, len(colors) :] = 0
        if not has_harmonics:
            block.sh[:, 0] = (block.sh[:, 0] - 0.5) / SH_DC

    for_blocks(decode, len(part))
    report_opacities_above_one(sum(above_one), path)


def _to_srgb(sh: np.ndarray) -> None:
    """Base colours exactly, and the view-dependent part by the curve's slope at the base colour."""
    linear = 0.5 + SH_DC * sh[:, 0]
    toe = linear <= 0.0031308
    power = np.maximum(linear, 0.0031308) ** (1 / 2.4)
    sh[:, 1:] *= np.where(toe, 12.92, 1.055 / 2.4 * power**-1.4)[:, None]
    sh[:, 0] = (np.where(toe, 12.92 * linear, 1.055 * power - 0.055) - 0.5) / SH_DC
