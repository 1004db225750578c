"""The pieces that the compressed formats have in common."""

from math import sqrt

import numpy as np

from gsst.io.splats.blocks import for_blocks
from gsst.io.splats.fit import core
from gsst.io.splats.gaussians import logit

BYTES = np.arange(256)
LOGIT_OF_BYTE = logit(BYTES / 255).astype(np.float32)
SMALLEST_THREE_BOUND = sqrt(0.5)
_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def quantize(values: np.ndarray, top: int = 255, dtype: type = np.uint8) -> np.ndarray:
    """The nearest of 0..top. It saturates and never wraps; `Fit` counts what is lost."""
    return np.rint(values).clip(0, top).astype(dtype)


def unit(quats: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", quats, quats, dtype=np.float64))
    return (quats / lengths[:, None]).astype(np.float32)


def drop_largest(quats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N] places of the largest components, and the [N, 3] others in -1..1, given a positive largest."""
    quats = unit(quats)
    places, starts = np.abs(quats).argmax(axis=1), 4 * np.arange(len(quats))
    factors = np.sign(quats.take(starts + places)) / SMALLEST_THREE_BOUND
    return places, quats.take(starts[:, None] + _OTHERS.take(places, axis=0)) * factors[:, None]


def restore_largest(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The inverse of `drop_largest`."""
    others = others * SMALLEST_THREE_BOUND
    flat, starts = np.empty(4 * len(places), np.float32), 4 * np.arange(len(places))
    flat[starts[:, None] + _OTHERS.take(places, axis=0)] = others
    flat[starts + places] = np.sqrt(np.maximum(0, 1 - np.einsum("ij,ij->i", others, others)))
    return flat.reshape(-1, 4)


def join_bits(fields: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    """[N, len(widths)] integers as [N] words, the first field highest."""
    words = np.zeros(len(fields), np.uint32)
    for column, width in enumerate(widths):
        words = words << width | fields[:, column].astype(np.uint32)
    return words


def split_bits(words: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    """The inverse of `join_bits`."""
    fields = np.empty((len(words), len(widths)), np.int32)
    for column, width in enumerate(widths):
        fields[:, column] = words >> sum(widths[column + 1 :]) & (1 << width) - 1
    return fields


def bounds(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The float64 minimum and maximum of each column."""
    low, high = np.array([(column.min(), column.max()) for column in rows.T], np.float64).T
    return low, high


def spatial_order(means: np.ndarray) -> np.ndarray:
    """Row indices along a Morton curve, so that neighbours in the file are neighbours in space."""
    # The row index shares a 64-bit key with the cell, because numpy sorts values much faster than indices.
    index_bits = max(1, (len(means) - 1).bit_length())
    axis_bits = min(14, (64 - index_bits) // 3)
    cells = np.arange(1 << axis_bits, dtype=np.uint64)
    spread = np.bitwise_or.reduce([(cells >> bit & 1) << 3 * bit + index_bits for bit in range(axis_bits)])
    center, width = core(means)
    keys = np.arange(len(means), dtype=np.uint64)

    def add_cells(rows: slice) -> None:
        for axis in range(3):
            offsets = (means[rows, axis] - center[axis]) / (width or 1.0)
            # Squeezing far space into -1..1 keeps floaters from taking all the cells.
            squeezed = offsets / (1 + np.abs(offsets))
            keys[rows] |= spread.take(((squeezed + 1) * (len(cells) / 2)).astype(int), mode="clip") << axis

    for_blocks(add_cells, len(means))
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys.view(np.int64)
