"""Few values that stand for many, found in time proportional to the data and the same on every run."""

import numpy as np

from gsst.io.splats.blocks import row_blocks
from gsst.io.splats.fit import sample

_GROUPS = 256
_MAX_GROUP_ENTRIES = 512
_TRAINING_ROWS_PER_ENTRY = 8
_ROUNDS = 3


def scalar_codebook(values: np.ndarray) -> np.ndarray:
    """256 sorted values from the least to the greatest, so that nothing is clipped."""
    ordered = np.sort(sample(values), axis=None)
    if np.count_nonzero(np.diff(ordered)) < 256 and len(distinct := np.unique(values)) <= 256:
        return np.pad(distinct, (0, 256 - len(distinct)), mode="edge")
    knots = ordered[np.linspace(0, len(ordered) - 1, 1025).astype(int)].astype(np.float64)
    knots[[0, -1]] = values.min(), values.max()
    # Squared error is least when codes are spaced as density^(-1/3). Capping the gaps keeps a wild
    # outlier from taking all the codes.
    gaps = np.minimum(np.diff(knots), 4 * (knots[-10] - knots[10]) or np.inf)
    shares = np.concatenate([[0], np.cumsum(gaps ** (2 / 3))])
    return np.interp(np.linspace(0, shares[-1], 256), shares, knots).astype(np.float32)


def nearest_codes(values: np.ndarray, codebook: np.ndarray) -> np.ndarray:
    """The byte of each value."""
    # A bisection of all values at once has no branches to mispredict, unlike `searchsorted`.
    borders = np.concatenate([[-np.inf], codebook[:-1] / 2 + codebook[1:] / 2]).astype(np.float32)
    codes = np.zeros(values.shape, np.uint8)
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        codes += (values > borders.take(codes + bit, mode="clip")) * np.uint8(bit)
    return codes


def _nearest_rows(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """The matrix product brings its own threads, so callers add none."""
    halves, labels = 0.5 * np.einsum("ij,ij->i", centers, centers), np.empty(len(rows), np.uint16)
    for part in row_blocks(len(rows), 1024):
        scores = rows[part] @ centers.T
        scores -= halves
        labels[part] = scores.argmax(axis=1)
    return labels


def _k_means(rows: np.ndarray, count: int) -> np.ndarray:
    rows = np.ascontiguousarray(rows[:: max(1, len(rows) // (_TRAINING_ROWS_PER_ENTRY * count))])
    centers = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    for _ in range(_ROUNDS):
        labels = _nearest_rows(rows, centers)
        order = labels.argsort(kind="stable")
        used, starts, members = np.unique(labels[order], return_index=True, return_counts=True)
        centers[used] = np.add.reduceat(rows[order], starts) / members[:, None]
    return centers


def vector_palette(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` entries for [N, D] rows, and the [N] labels: k-means in two levels."""
    if len(rows) <= size:
        return rows, np.arange(len(rows))
    coarse = _k_means(rows, min(_GROUPS, size // 16))
    groups = _nearest_rows(rows, coarse)
    entries: list[np.ndarray] = []
    labels, start = np.empty(len(rows), np.int32), 0
    for members in np.split(groups.argsort(kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        if len(members):
            share, own = 1 + (size - len(coarse)) * len(members) // len(rows), rows[members]
            entries.append(_k_means(own, min(share, len(own), _MAX_GROUP_ENTRIES)))
            labels[members] = _nearest_rows(own, entries[-1]).astype(np.int32) + start
            start += len(entries[-1])
    return np.concatenate(entries), labels
