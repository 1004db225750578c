"""Niantic's SPZ. Versions 2 to 4 are read and version 3 or 2 is written, always with the axes as they are.

The specification says that y is up, but the main converters store a PLY's axes unchanged. Only a file with
the coordinate-system extension tells which kind it is.
"""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain
from math import ceil, exp, floor, inf, log2
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsst.errors import GsstError
from gsst.io.limits import check_gaussian_count
from gsst.io.splats.blocks import for_blocks, map_blocks
from gsst.io.splats.fit import Fit, Writer, typical_size
from gsst.io.splats.gaussians import MAX_SH_DEGREE, Gaussians, sigmoid
from gsst.io.splats.packing import (
    BYTES,
    LOGIT_OF_BYTE,
    drop_largest,
    join_bits,
    quantize,
    restore_largest,
    split_bits,
    unit,
)
from gsst.io.splats.spz_extensions import axes_record, read_axes
from gsst.scene.world import World

MAGIC, GZIP_MAGIC = b"NGSP", b"\x1f\x8b\x08"
_HEADER = struct.Struct("<4sIIBBBB")
_LONG_HEADER_BYTES = 32  # version 4's
_ANTIALIASED, _EXTENDED = 1, 2
_COLOR_SCALE = 0.15
_DC_OF_BYTE = ((BYTES / 255 - 0.5) / _COLOR_SCALE).astype(np.float32)
_MIN_LOG_SCALE, _MAX_LOG_SCALE = -10.0, 255 / 16 - 10
_ROTATION_BITS = (2, 10, 10, 10)
_USUAL_FRACTION_BITS, _MAX_FRACTION_BITS = 12, 24
_MAX_FIXED = (1 << 23) - 1
_PIECE = 1 << 20
# Row i takes a wxyz quaternion to its product with 1, i, j or k, whose w is the first one's component i.
_HALF_TURN_PLACES = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
_HALF_TURN_SIGNS = np.array([[1, 1, 1, 1], [-1, 1, 1, -1], [-1, -1, 1, 1], [-1, 1, -1, 1]], np.float32)


class _Header(NamedTuple):
    magic: bytes
    version: int
    rows: int
    sh_degree: int
    fraction_bits: int
    flags: int
    stream_count: int

    @property
    def widths(self) -> list[int]:
        """Bytes a Gaussian in each stream: positions, alphas, colours, scales, rotations, harmonics."""
        return [9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * ((self.sh_degree + 1) ** 2 - 1)]


def read(path: Path) -> Gaussians:
    with path.open("rb") as file:
        zipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        file.seek(0)
        with gzip.open(file) if zipped else nullcontext(file) as source:
            header = _read_header(source.read(_HEADER.size), path)
            if header.version == 4:
                table_start = int.from_bytes(file.read(4), "little")
                file.seek(_LONG_HEADER_BYTES)
                axes = read_axes(file, table_start, path) if header.flags & _EXTENDED else None
                file.seek(table_start)
                streams = _zstd_streams(file, header, path.stat().st_size)
            else:
                streams = [_take(source.read, header.rows * width) for width in header.widths]
                axes = read_axes(source, inf, path) if header.flags & _EXTENDED else None
                # Reaching the end makes gzip test its checksum.
                if len(source.read(_PIECE)) == _PIECE:
                    raise ValueError("it holds far more data than its header declares")
    scene = Gaussians.empty(header.rows, header.sh_degree, bool(header.flags & _ANTIALIASED))
    tables = [
        stream.reshape(header.rows, width) for stream, width in zip(streams, header.widths, strict=True)
    ]
    for_blocks(lambda rows: _decode([table[rows] for table in tables], header, scene[rows]), header.rows)
    return replace(scene, world=World(axes, usual_up=(0.0, 1.0, 0.0)))


def _read_header(start: bytes, path: Path) -> _Header:
    if len(start) < _HEADER.size:
        raise ValueError("it is truncated")
    header = _Header(*_HEADER.unpack(start))
    if header.magic != MAGIC:
        raise GsstError(f"{path} is not an SPZ file. If it is a gzipped splat, unpack it with gunzip.")
    if header.version not in (2, 3, 4):
        raise GsstError(
            f"{path} is SPZ version {header.version}, and gsst reads 2 to 4. Export it again, or as a PLY."
        )
    if header.sh_degree > MAX_SH_DEGREE or header.fraction_bits > 31:
        raise ValueError("its header is damaged")
    check_gaussian_count(header.rows, path)
    return header


def _take(read_some: Callable[[int], bytes], size: int) -> np.ndarray:
    """Exactly `size` bytes. Memory is spent as they arrive, not on the header's word."""
    data, filled = np.empty(0, np.uint8), 0
    while filled < size:
        if not (piece := read_some(min(_PIECE, size - filled))):
            raise ValueError("it is truncated: it holds fewer Gaussians than its header declares")
        end = filled + len(piece)
        if end > len(data):
            arrived, data = data[:filled], np.empty(min(size, 16 * end), np.uint8)
            data[:filled] = arrived
        data[filled:end], filled = np.frombuffer(piece, np.uint8), end
    return data


def _zstd_streams(file: BufferedIOBase, header: _Header, file_size: int) -> list[np.ndarray]:
    import zstandard  # Only version 4 needs it.

    sizes = [header.rows * width for width in header.widths]
    if header.stream_count != sum(map(bool, sizes)):
        raise ValueError("its table of streams does not match its header")
    table = iter(_take(file.read, 16 * header.stream_count).view("<u8").reshape(-1, 2).tolist())
    streams = []
    for size in sizes:
        packed, unpacked = next(table) if size else (0, 0)
        if unpacked != size or file.tell() + packed > file_size:
            raise ValueError("it is truncated, or its table of streams does not match its header")
        try:
            streams.append(_take(zstandard.ZstdDecompressor().stream_reader(file.read(packed)).read, size))
        except zstandard.ZstdError as error:
            raise ValueError(error) from error
    return streams


def _decode(tables: list[np.ndarray], header: _Header, block: Gaussians) -> None:
    positions, alphas, colors, scales, rotations, rest = tables
    low, middle, high = positions.reshape(-1, 3).T
    fixed = high.view(np.int8).astype(np.int32) << 16 | middle.astype(np.int32) << 8 | low
    block.means[:] = (fixed.astype(np.float32) * 2.0**-header.fraction_bits).reshape(-1, 3)
    block.opacity_logits[:] = LOGIT_OF_BYTE.take(alphas[:, 0])
    block.sh[:, 0] = _DC_OF_BYTE.take(colors)
    block.log_scales[:] = scales.astype(np.float32) / 16 + _MIN_LOG_SCALE
    block.sh.reshape(len(block), -1)[:, 3:] = rest.astype(np.float32) * (1 / 128) - 1
    if header.version == 2:
        xyz = rotations / 127.5 - 1
        xyzw = np.column_stack([xyz, np.sqrt(np.maximum(0, 1 - np.einsum("ij,ij->i", xyz, xyz)))])
    else:  # Each field is a sign and nine bits of magnitude.
        fields = split_bits(rotations.view("<u4")[:, 0], _ROTATION_BITS)
        xyzw = restore_largest(fields[:, 0], (fields[:, 1:] & 511) * (1 - (fields[:, 1:] >> 9) * 2) / 511)
    block.quats[:] = xyzw.take([3, 0, 1, 2], axis=1)


def _encode_rotations(quats: np.ndarray) -> np.ndarray:
    places, others = drop_largest(quats.take([1, 2, 3, 0], axis=1))
    fields = quantize(511 * np.abs(others), 511, np.int32) + 512 * (others < 0)
    return join_bits(np.column_stack([places, fields]), _ROTATION_BITS).astype("<u4")


def _encode_short_rotations(quats: np.ndarray) -> np.ndarray:
    """Version 2 keeps x, y and z, and so is off by up to ten degrees where w is small.

    Half a turn about one of its own axes leaves a Gaussian as it is, and one such turn makes w the largest.
    """
    quats = unit(quats)
    largest = np.abs(quats).argmax(axis=1)
    turned = np.take_along_axis(quats, _HALF_TURN_PLACES[largest], axis=1) * _HALF_TURN_SIGNS[largest]
    return quantize(127.5 * np.sign(turned[:, :1]) * turned[:, 1:] + 127.5)


def _choose_fraction_bits(scene: Gaussians, fit: Fit) -> int:
    """The usual 12 where they do; more for fine scenes and fewer for wide ones."""
    reach = max(float(scene.means.max()), -float(scene.means.min()), 1e-30)
    most = floor(log2(_MAX_FIXED / reach))
    if most < 0:
        fit.refuse(f"holds positions up to {_MAX_FIXED:,}, and the scene reaches {reach:.3g}")
    wanted = ceil(log2(32 / typical_size(scene)))
    return min(max(_USUAL_FRACTION_BITS, wanted), most, _MAX_FRACTION_BITS)


def prepare(scene: Gaussians, fit: Fit) -> Writer:
    smallest, biggest = exp(_MIN_LOG_SCALE), exp(_MAX_LOG_SCALE)
    if (size := typical_size(scene)) < 4 * smallest:
        fit.refuse(f"holds no size below {smallest:.2g}, and the scene's Gaussians are about {size:.2g}")
    if (top := float(scene.log_scales.max())) > _MAX_LOG_SCALE + 1 / 32:
        fit.refuse(f"holds no size above {biggest:.0f}, and the scene has a Gaussian of {exp(top):.3g}")
    bits = _choose_fraction_bits(scene, fit)
    fit.check_rounding(lambda _rows: 2.0 ** -(bits + 1))
    fit.count_clipped(scene.log_scales, _MIN_LOG_SCALE - 1 / 32, np.inf, "thinnest axis")
    color_bound = (0.5 + 0.5 / 255) / _COLOR_SCALE
    fit.count_clipped(scene.sh[:, 0], -color_bound, color_bound, "colour")
    fit.count_clipped(scene.sh[:, 1:], -1, 1, "view-dependent colour")
    # Unity's importer takes version 2 alone, and reads 15 harmonics whatever the degree.
    version, degree = (2, 3) if fit.compatible else (3, scene.sh_degree)
    axes = scene.world.as_axes()
    fit.drop_notes(keeps_axes=axes is not None)
    encode_rotations = _encode_short_rotations if version == 2 else _encode_rotations

    def positions(rows: slice) -> np.ndarray:
        fixed = np.rint(scene.means[rows] * 2.0**bits).astype("<i4", order="C")
        return fixed.view(np.uint8).reshape(-1, 4).take([0, 1, 2], axis=1)

    streams: list[Callable[[slice], np.ndarray]] = [
        positions,
        lambda rows: quantize(255 * sigmoid(scene.opacity_logits[rows])),
        lambda rows: quantize(255 * _COLOR_SCALE * scene.sh[rows, 0] + 127.5),
        lambda rows: quantize(16 * (scene.log_scales[rows] - _MIN_LOG_SCALE)),
        lambda rows: encode_rotations(scene.quats[rows]),
        lambda rows: quantize(128 * scene[rows].with_degree(degree).sh[:, 1:] + 128),
    ]
    flags = _ANTIALIASED * scene.antialiased | _EXTENDED * bool(axes)
    header = _HEADER.pack(MAGIC, version, len(scene), degree, bits, flags, 0)
    return lambda path: _write_gzip(path, header, streams, len(scene), axes_record(axes) if axes else b"")


def _write_gzip(
    path: Path, header: bytes, streams: list[Callable[[slice], np.ndarray]], count: int, closing: bytes
) -> None:
    """One gzip member, deflated by all threads: pieces that end on a byte can be joined."""

    def deflate(data: bytes, ending: int = zlib.Z_SYNC_FLUSH) -> tuple[bytes, bytes]:
        # Quantised numbers hardly repeat, so looking for runs alone is as small and far faster.
        packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        return data, packer.compress(data) + packer.flush(ending)

    def pieces(encode: Callable[[slice], np.ndarray]) -> Iterator[tuple[bytes, bytes]]:
        return map_blocks(lambda rows: deflate(encode(rows).tobytes()), count)

    checksum = size = 0
    with path.open("wb") as file:
        file.write(GZIP_MAGIC + bytes(6) + b"\xff")
        for data, packed in chain(
            [deflate(header)], *map(pieces, streams), [deflate(closing, zlib.Z_FINISH)]
        ):
            checksum, size = zlib.crc32(data, checksum), size + len(data)
            file.write(packed)
        file.write(struct.pack("<II", checksum, size % (1 << 32)))
