"""SuperSplat's compressed PLY: 16 bytes a Gaussian, relative to the ranges of its chunk of 256."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gsst.io.splats.blocks import map_blocks
from gsst.io.splats.fit import Fit, Writer, largest
from gsst.io.splats.gaussians import SH_DC, Gaussians, channel_major, sh_degree_of, sigmoid
from gsst.io.splats.packing import (
    LOGIT_OF_BYTE,
    drop_largest,
    join_bits,
    quantize,
    restore_largest,
    spatial_order,
    split_bits,
)
from gsst.io.splats.ply import numbered
from gsst.io.splats.ply_notes import comments_of, copy_extras, empty_scene
from gsst.io.splats.ply_table import Element, PlyTable, columns, header_bytes, record_of

_CHUNK = 256
_WORDS = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]
_RANGES = [
    f"{end}_{name}"
    for names in (("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b"))
    for end in ("min", "max")
    for name in names
]
_VECTOR_BITS, _ROTATION_BITS, _COLOR_BITS = (11, 10, 11), (2, 10, 10, 10), (8, 8, 8, 8)
_VECTOR_TOPS = np.array([2047, 1023, 2047], np.float32)
_SH_BOUND = 4.0


def read(table: PlyTable) -> Gaussians:
    table.check_size()
    count, harmonics = table.elements["vertex"].count, table.elements.get("sh", Element(0))
    degree = sh_degree_of(len(harmonics.types))
    chunks = table.read("chunk")
    if len(chunks) * _CHUNK < count or (degree and harmonics.count != count):
        raise ValueError(f"its chunks or harmonics do not cover its {count:,} vertices")
    ranges = np.zeros((len(chunks), 3, 2, 3), np.float32)  # chunk, quantity, low or high, axis
    ranges[:, 2, 1] = 1  # Older files have no colour ranges.
    stored = 3 if "min_r" in table.elements["chunk"].types else 2
    ranges[:, :stored] = columns(chunks, _RANGES[: 6 * stored]).reshape(-1, stored, 2, 3)
    scene = empty_scene(table, degree, _WORDS)

    def decode(rows: slice, records: np.ndarray) -> None:
        block = scene[rows]
        position, rotation, scale, color = columns(records, _WORDS, np.uint32).T
        copy_extras(block, records)

        def expand(quantity: int, fractions: np.ndarray) -> np.ndarray:
            ends = ranges[rows.start // _CHUNK : -(-rows.stop // _CHUNK), quantity]
            low, span = (
                end.repeat(_CHUNK, axis=0)[: len(block)] for end in (ends[:, 0], ends[:, 1] - ends[:, 0])
            )
            return low + span * fractions

        block.means[:] = expand(0, split_bits(position, _VECTOR_BITS).astype(np.float32) / _VECTOR_TOPS)
        block.log_scales[:] = expand(1, split_bits(scale, _VECTOR_BITS).astype(np.float32) / _VECTOR_TOPS)
        rgba, turns = split_bits(color, _COLOR_BITS), split_bits(rotation, _ROTATION_BITS)
        block.sh[:, 0] = (expand(2, rgba[:, :3].astype(np.float32) / 255) - 0.5) / SH_DC
        block.opacity_logits[:] = LOGIT_OF_BYTE.take(rgba[:, 3])
        block.quats[:] = restore_largest(turns[:, 0], turns[:, 1:] / 511.5 - 1)

    table.scan("vertex", decode)
    if degree:
        _read_harmonics(table, scene)
    return scene


def _read_harmonics(table: PlyTable, scene: Gaussians) -> None:
    types = table.elements["sh"].types
    if any(np.dtype(code) != np.uint8 for code in types.values()):
        raise ValueError("its harmonics are not bytes")
    place_of = {name: place for place, name in enumerate(types)}
    places = [place_of[f"f_rest_{index}"] for index in np.argsort(channel_major(scene.sh_degree))]

    def decode(rows: slice, records: np.ndarray) -> None:
        stored = records.view(np.uint8).reshape(len(records), -1).take(places, axis=1, mode="wrap")
        # A byte means the middle of its step of 1/32, except that 0 and 255 mean the bounds themselves.
        sixty_fourths = 2 * stored.astype(np.int16) - 255 + (stored == 255) - (stored == 0)
        np.multiply(sixty_fourths, np.float32(1 / 64), out=scene.sh[rows].reshape(len(records), -1)[:, 3:])

    table.scan("sh", decode)


def _chunk_ranges(values: np.ndarray) -> np.ndarray:
    """[chunks, 2, 3] lows and highs of [N, 3] values."""
    starts, by_axis = np.arange(0, len(values), _CHUNK), np.ascontiguousarray(values.T)
    return np.stack([end.reduceat(by_axis, starts, axis=1).T for end in (np.minimum, np.maximum)], axis=1)


def _fractions(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    spans = ranges[:, 1] - ranges[:, 0]
    low, span = (end.repeat(_CHUNK, axis=0)[: len(values)] for end in (ranges[:, 0], spans + (spans == 0)))
    return (values - low) / span


def _encode(block: Gaussians) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The records of the chunk, vertex and sh elements for a whole number of chunks."""
    quantities = block.means, block.log_scales, 0.5 + SH_DC * block.sh[:, 0]
    ranges = [_chunk_ranges(values) for values in quantities]
    position, scale, color = map(_fractions, quantities, ranges)
    places, others = drop_largest(block.quats)
    words = [
        join_bits(np.rint(position * _VECTOR_TOPS), _VECTOR_BITS),
        join_bits(np.column_stack([places, quantize((others + 1) * 511.5, 1023, np.uint32)]), _ROTATION_BITS),
        join_bits(np.rint(scale * _VECTOR_TOPS), _VECTOR_BITS),
        join_bits(quantize(255 * np.column_stack([color, sigmoid(block.opacity_logits)])), _COLOR_BITS),
    ]
    rest = quantize(32 * block.sh.reshape(len(block), -1) + 127.5).take(
        channel_major(block.sh_degree), axis=1
    )
    return np.stack(ranges, axis=1).astype("<f4"), np.column_stack(words).astype("<u4"), rest


def prepare(scene: Gaussians, fit: Fit) -> Writer:
    fit.require_degree(3)
    # PlayCanvas knows this format by its having no other columns or elements.
    fit.drop_columns(scene.extras)
    scene = replace(scene, world=scene.world.in_comments())
    fit.count_clipped(scene.sh[:, 1:], -_SH_BOUND, _SH_BOUND, "view-dependent colour")
    order = spatial_order(scene.means)
    errors = np.empty(len(scene), np.float32)

    def measure(rows: slice) -> bool:
        ranges = _chunk_ranges(scene.means.take(order[rows], axis=0))
        steps = largest((ranges[:, 1] - ranges[:, 0]) / _VECTOR_TOPS)
        errors[order[rows]] = steps.repeat(_CHUNK)[: rows.stop - rows.start] / 2
        return bool(np.isfinite(steps).all())

    if not all(map_blocks(measure, len(scene))):
        fit.refuse("cannot span the range of this scene's positions")
    fit.check_rounding(lambda rows: errors[rows])

    def write(path: Path) -> None:
        elements = {
            "chunk": (-(-len(scene) // _CHUNK), record_of("f4", _RANGES)),
            "vertex": (len(scene), record_of("u4", _WORDS)),
        }
        if scene.sh_degree:
            names = numbered("f_rest", len(channel_major(scene.sh_degree)))
            elements["sh"] = (len(scene), record_of("u1", names))
        header = header_bytes(elements, comments_of(scene))
        # Each block adds to all three tables, so the scene is gathered into order only once.
        ends = np.cumsum([len(header), 4 * len(_RANGES) * elements["chunk"][0], 4 * len(_WORDS) * len(scene)])
        with path.open("wb") as file:
            file.write(header)
            for tables in map_blocks(lambda rows: _encode(scene[order[rows]]), len(scene)):
                for index, records in enumerate(tables):
                    file.seek(ends[index])
                    ends[index] += file.write(records.tobytes())

    return write
