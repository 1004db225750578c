"""Inria's PLY, in the dialects that trainers and editors write."""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from gsst.errors import GsstError
from gsst.io.files import stream_to
from gsst.io.splats.activations import LOGITS_COMMENT, could_be_opacities, undo_activations
from gsst.io.splats.blocks import LARGE_BLOCK_ROWS, map_blocks
from gsst.io.splats.fit import Fit, Writer, sample, typical_size
from gsst.io.splats.gaussians import (
    NORMALS,
    SH_DC,
    Gaussians,
    channel_major,
    is_sound,
    logit,
    report_opacities_above_one,
    sh_degree_of,
    sigmoid,
)
from gsst.io.splats.ply_notes import (
    closing_elements,
    comments_of,
    copy_extras,
    empty_scene,
    without_blank_normals,
)
from gsst.io.splats.ply_table import TYPE_NAMES, Element, PlyTable, columns, header_bytes, record_of

logger = logging.getLogger("gsst")

_POSITION = ["x", "y", "z"]
_RGB = ["red", "green", "blue"]
_THINNESS = 7.0  # A surfel's third axis is e^-7, about a thousandth, of its shorter one.


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def holds_splats(table: PlyTable) -> bool:
    vertices = table.elements.get("vertex", Element(0))
    return any(name in vertices.types for name in ("scale_0", "rot_0", "f_dc_0", "packed_position"))


def read(table: PlyTable) -> Gaussians:
    if not holds_splats(table):
        kind = "mesh" if table.elements.get("face", Element(0)).count else "point cloud"
        raise GsstError(
            f"{table.path} is a {kind}, not a Gaussian splat: it has no scales or rotations. "
            "Export the scene as a splat, or make one from photos with `gsst reconstruct`."
        )
    vertices = table.elements["vertex"]
    types = vertices.types
    degree = sh_degree_of(sum(name.startswith("f_rest_") for name in types))
    sources = _source_columns(types, degree)
    wanted = [name for names in sources.values() for name in names]
    if missing := [name for name in wanted if name not in types]:
        raise ValueError(f"it lacks the columns {', '.join(missing[:8])}")
    table.check_size()
    scene = empty_scene(table, degree, [*wanted, "filter_3D"])

    # Nearly every file is all float32, and its records are then a matrix as they lie.
    all_float = all(np.dtype(code) == np.float32 for code in types.values())
    layout = list(types) if all_float else list(dict.fromkeys(wanted))
    places = {field: np.array([layout.index(name) for name in names]) for field, names in sources.items()}
    (opacity,) = sources["opacity_logits"]
    byte_opacity = np.dtype(types[opacity]) == np.uint8
    linear_opacity = opacity == "opacity_linear" or byte_opacity
    above_one: list[int] = []
    sound: list[bool] = []

    def decode(rows: slice, records: np.ndarray) -> None:
        block = scene[rows]
        matrix = records.view(np.float32).reshape(len(block), -1) if all_float else columns(records, layout)
        for field, array in block.arrays().items():  # No index wraps; that mode is numpy's fastest.
            matrix.take(places[field], axis=1, out=array.reshape(len(block), -1), mode="wrap")
        if "f_dc_0" not in types:
            block.sh[:, 0] = (_colors(records) - 0.5) / SH_DC
        if "scale_2" not in types:
            block.log_scales[:, 2] = block.log_scales.min(axis=1) - _THINNESS
        if byte_opacity:
            block.opacity_logits[:] /= 255
        if linear_opacity:
            above_one.append(int(np.count_nonzero(block.opacity_logits > 1)))
            block.opacity_logits[:] = logit(block.opacity_logits)
        if "filter_3D" in types:
            _bake_filter(block, records["filter_3D"])
        copy_extras(block, records)
        sound.append(is_sound(block))

    table.scan("vertex", decode)
    if not (linear_opacity or "filter_3D" in types or LOGITS_COMMENT in table.comments):
        undo_activations(scene, table.path)
    report_opacities_above_one(sum(above_one), table.path)
    if "scale_2" not in types:
        logger.warning("%s holds flat 2D Gaussians; each was given a thin third axis.", table.path)
    if len(scene) and any(types[axis].endswith("f8") for axis in _POSITION):
        _check_float32_is_enough(scene, table.path)
    return replace(without_blank_normals(scene), found_sound=all(sound))


def _source_columns(types: dict[str, str], degree: int) -> dict[str, list[str]]:
    """The column that fills each place of a flat row of each field."""
    color = _RGB if "f_dc_0" not in types and "red" in types else numbered("f_dc", 3)
    rest = [f"f_rest_{index}" for index in np.argsort(channel_major(degree))]
    linear = "opacity" not in types and "opacity_linear" in types
    return {
        "means": _POSITION,
        "quats": numbered("rot", 4),
        "log_scales": ["scale_0", "scale_1", "scale_2" if "scale_2" in types else "scale_1"],
        "opacity_logits": ["opacity_linear" if linear else "opacity"],
        "sh": color + rest,
    }


def _colors(records: np.ndarray) -> np.ndarray:
    stored = records.dtype["red"]
    return columns(records, _RGB) / ((65535 if stored.itemsize == 2 else 255) if stored.kind in "iu" else 1)


def _bake_filter(block: Gaussians, widths: np.ndarray) -> None:
    """Mip-Splatting blurs each Gaussian by its own width, and fades it to keep its mass."""
    blurred = 0.5 * np.logaddexp(2 * block.log_scales, np.log(np.square(widths, dtype=np.float64))[:, None])
    fade = np.exp((block.log_scales - blurred).sum(axis=1))
    block.opacity_logits[:] = logit(sigmoid(block.opacity_logits) * fade)
    block.log_scales[:] = blurred


def _check_float32_is_enough(scene: Gaussians, path: Path) -> None:
    """Georeferenced scenes use doubles because they need them."""
    step = np.spacing(np.median(np.abs(sample(scene.means)), axis=0).max())
    if step > typical_size(scene):
        raise GsstError(
            f"{path} lies so far from the origin that float32 would round its positions to steps of "
            f"{step:.2g}, more than its Gaussians' size. Export it in local coordinates."
        )


def read_points(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """[P, 3] float64 positions of a point cloud, and its [P, 3] colours in 0..1 if it has any."""
    table = PlyTable(path)
    table.check_size()
    records = table.read("vertex")
    colors = _colors(records) if "red" in table.elements["vertex"].types else None
    return columns(records, _POSITION, np.float64), colors


def prepare(scene: Gaussians, fit: Fit) -> Writer:
    """A PLY holds any scene. Some importers need exactly Inria's columns, in Inria's order."""
    degree = 3 if fit.compatible else scene.sh_degree
    sh_order = np.concatenate([np.arange(3), channel_major(degree)])
    names = [*_POSITION, *NORMALS, *numbered("f_dc", 3), *numbered("f_rest", len(sh_order) - 3)]
    names += ["opacity", *numbered("scale", 3), *numbered("rot", 4)]
    extras = _extra_columns(scene, names, fit)
    record = np.dtype(record_of("<f4", names).descr + extras)
    if fit.compatible:
        scene = replace(scene, world=scene.world.in_comments())

    def encode(rows: slice) -> np.ndarray:
        block = scene[rows].with_degree(degree)
        matrix = np.empty((len(block), len(names)), "<f4")
        # One gather fills whole rows in order; the few other columns are then put in place.
        block.sh.reshape(len(block), -1).take(np.pad(sh_order, (6, 8)), axis=1, out=matrix, mode="wrap")
        _put(matrix, 0, block.means)
        _put(matrix, 3, np.zeros_like(block.means))
        matrix[:, -8] = block.opacity_logits
        _put(matrix, len(names) - 7, block.log_scales)
        _put(matrix, len(names) - 4, block.quats)
        for name in block.extras.keys() & NORMALS:
            matrix[:, names.index(name)] = block.extras[name]
        if not extras:
            return matrix
        tails = [block.extras[name].astype(code)[:, None] for name, code in extras]
        return np.hstack([part.view(np.uint8) for part in (matrix, *tails)])

    def write(path: Path) -> None:
        comments = comments_of(scene) + [LOGITS_COMMENT] * could_be_opacities(scene.opacity_logits)
        closing, ending = closing_elements(scene.world)
        header = header_bytes({"vertex": (len(scene), record), **closing}, comments)
        body = (matrix.data for matrix in map_blocks(encode, len(scene), LARGE_BLOCK_ROWS))
        stream_to(path, chain([header], body, [ending]))

    return write


def _extra_columns(scene: Gaussians, standard: list[str], fit: Fit) -> list[tuple[str, str]]:
    """The name and type of each column to write after Inria's."""
    codes = {name: column.dtype.str[1:] for name, column in scene.extras.items() if name not in NORMALS}
    for name, code in codes.items():
        if code not in TYPE_NAMES or name in standard or name.split() != [name]:
            raise GsstError(
                f"A PLY cannot hold the extra column {name!r} of {scene.extras[name].dtype}. "
                "Give it a name of its own without spaces, and floats or integers of up to 32 bits."
            )
    # Some viewers would show red, green and blue, which are the colours from before any painting.
    dropped = [name for name in codes if fit.compatible or name in _RGB]
    fit.drop_columns(dropped)
    return [(name, f"<{code}") for name, code in codes.items() if name not in dropped]


def _put(matrix: np.ndarray, start: int, values: np.ndarray) -> None:
    """Copies each short row as one item, which numpy does several times faster than number by number."""
    row = np.dtype((np.void, 4 * values.shape[1]))
    matrix[:, start : start + values.shape[1]].view(row)[:] = np.ascontiguousarray(values, "<f4").view(row)
