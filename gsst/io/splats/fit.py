"""Whether a format can hold a scene. What would spoil it is refused; smaller losses are counted and told."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np

from gsst.errors import GsstError
from gsst.io.splats.blocks import map_blocks
from gsst.io.splats.gaussians import Gaussians

Writer = Callable[[Path], None]

_SAMPLE_ROWS = 1 << 16
_VISIBLE_FRACTION = 1 / 500  # Of the scene's width: about two pixels when it fills a picture.
_SPOILED_SHARE = 0.01


class DoesNotFit(GsstError):
    """The format cannot hold this scene. A PLY can."""


def sample(array: np.ndarray) -> np.ndarray:
    """Evenly spaced rows: enough for statistics, at a cost that does not grow with the scene."""
    return array[:: max(1, len(array) // _SAMPLE_ROWS)]


def sizes(log_scales: np.ndarray) -> np.ndarray:
    """[N] longest axes."""
    return np.exp(largest(log_scales))


def largest(rows: np.ndarray) -> np.ndarray:
    """The maximum of each row of three; numpy's own reduction is slow along so short an axis."""
    return np.maximum(np.maximum(rows[:, 0], rows[:, 1]), rows[:, 2])


def typical_size(scene: Gaussians) -> float:
    return float(np.median(sizes(sample(scene.log_scales))))


def core(means: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and width of a scene, floaters and sky aside."""
    low, center, high = np.quantile(sample(means).astype(np.float64), [0.1, 0.5, 0.9], axis=0)
    return center, float((high - low).max())


def _spelled(vector: Collection[float] | None, style: str) -> str:
    return f"({', '.join(format(part, style) for part in vector or ())})"


@dataclass
class Fit:
    """The checks of one scene against one format."""

    scene: Gaussians
    path: Path
    format_name: str
    compatible: bool = False  # for strict importers
    losses: list[str] = field(default_factory=list)

    def refuse(self, reason: str) -> NoReturn:
        raise DoesNotFit(f"Cannot write {self.path}: {self.format_name} {reason}. Write a .ply instead.")

    def require_degree(self, highest: int) -> None:
        if self.scene.sh_degree > highest:
            self.refuse(f"holds harmonics up to degree {highest}, and the scene has {self.scene.sh_degree}")

    def drop_columns(self, names: Collection[str]) -> None:
        if names:
            self.losses.append(f"drops the columns {', '.join(names)}")

    def drop_notes(self, *, keeps_axes: bool = False) -> None:
        """For a format with no place for extra columns, an offset or, as a rule, a word about its axes."""
        self.drop_columns(self.scene.extras)
        world = self.scene.world
        # Viewers take a file that says nothing for right-handed, with -y up.
        if not keeps_axes and world.up not in (None, (0, -1, 0)):
            self.losses.append(f"does not say that up is {_spelled(world.up, '.3g')}")
        if not keeps_axes and world.is_left_handed:
            self.losses.append("does not say that the axes are left-handed")
        if world.offset:
            self.losses.append(f"does not record the world offset {_spelled(world.offset, '.12g')}")

    def count_clipped(self, values: np.ndarray, low: float, high: float, what: str) -> None:
        """`values` has a row for each Gaussian, and the format stores only `low` to `high`."""

        def count(rows: slice) -> int:
            outside = (values[rows] < low) | (values[rows] > high)
            return len(np.unique(np.flatnonzero(outside) // outside[0].size))

        if values.size and (clipped := sum(map_blocks(count, len(values)))):
            self.losses.append(f"clips the {what} of {clipped:,} of {len(values):,} Gaussians")

    def check_rounding(self, errors: Callable[[slice], np.ndarray | float]) -> None:
        """`errors` gives, for some rows, the farthest that storing each position can move it."""
        scene, typical = self.scene, typical_size(self.scene)
        center, width = core(scene.means)

        def count(rows: slice) -> np.ndarray:
            error = errors(rows)
            moved = error > np.maximum(sizes(scene.log_scales[rows]), typical)
            if not moved.any():
                return np.zeros(2, int)
            reach = np.maximum(largest(np.abs(scene.means[rows] - center)), width)
            return np.array([moved.sum(), (moved & (error > _VISIBLE_FRACTION * reach)).sum()])

        moved, visibly = np.sum(list(map_blocks(count, len(scene))), axis=0)
        if visibly > _SPOILED_SHARE * len(scene):
            self.refuse(
                f"is too coarse for the range of this scene's positions, and would displace {visibly:,} of "
                f"{len(scene):,} Gaussians (far floaters or a far origin cause this)"
            )
        if moved:
            self.losses.append(f"may move {moved:,} of {len(scene):,} Gaussians by more than their size")
