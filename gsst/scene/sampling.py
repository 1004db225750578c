"""Small, repeatable choices from many things."""

import torch
from torch import Tensor


def spread_indices(total: int, most: int) -> list[int]:
    """Up to `most` of range(total), evenly spaced from the first."""
    count = min(total, most)
    return [index * total // count for index in range(count)]


def sample_rows(total: int, most: int) -> Tensor:
    """Up to `most` of range(total), ascending and the same on every call: one at random from each equal run.

    Even steps would not do, since a file may list a grid, or two scenes row by row.
    """
    if total <= most:
        return torch.arange(total)
    edges = torch.arange(most + 1) * total // most
    return (
        edges[:-1] + torch.randint(2**31, (most,), generator=torch.Generator().manual_seed(0)) % edges.diff()
    )


def farthest_rows(points: Tensor, most: int, gap: float = 0.0) -> list[int]:
    """Up to `most` rows, each the farthest from those before it, while that is at least `gap`."""
    rows, distances = [0], (points - points[0]).norm(dim=1)
    while len(rows) < min(most, len(points)):
        distances[rows[-1]] = -1
        row = int(distances.argmax())
        if distances[row] < gap:
            break
        rows.append(row)
        distances = distances.minimum((points - points[row]).norm(dim=1))
    return rows
