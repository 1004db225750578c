"""What each step does. Everything here is a function of the step's number, so a run can resume anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import lru_cache

import numpy as np

from gsst.gast.settings import GastSettings

_DECAY_SHARE = 0.5  # of the run, at its end


class Stage(Flag):
    """The parameters that a step changes."""

    COLOR = auto()
    GEOMETRY = auto()


@dataclass(frozen=True)
class Level:
    """The sizes at which a run sees the scene and the styles."""

    long_side: int  # of a wide view
    shrink: int  # rendered pixels across one pixel of the network's input
    style_heights: tuple[int, ...]  # of each region


def stage_at(step: int, settings: GastSettings) -> Stage:
    if not settings.changes_geometry:
        return Stage.COLOR
    if not settings.changes_colors:
        return Stage.GEOMETRY
    if settings.schedule == "joint":
        return Stage.COLOR | Stage.GEOMETRY
    in_round = step % (settings.color_steps + settings.geometry_steps)
    return Stage.COLOR if in_round < settings.color_steps else Stage.GEOMETRY


def rate_at(step: int, settings: GastSettings) -> float:
    """The factor on every learning rate: level at first, then falling in a line."""
    left = min(1.0, (1 - step / settings.steps) / _DECAY_SHARE)
    return settings.final_rate + (1 - settings.final_rate) * left


def view_at(step: int, views: int, seed: int) -> int:
    """Views are drawn without replacement."""
    epoch, position = divmod(step, views)
    return int(_shuffled(views, seed, epoch)[position])


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def level_for(stroke_sizes: Sequence[float], settings: GastSettings) -> Level:
    """`stroke_sizes` are those of the regions.

    At stroke size 1 the style is as high as a 4:3 view. Smaller strokes shrink the style. Larger
    ones shrink the view, so that the network sees whole strokes of the style and not parts of them.
    """
    shrink = max(2, round(2 * min(stroke_sizes)))
    full_height = 2 * settings.style_height or settings.resolution * 0.75
    heights = tuple(round(full_height * size / shrink) for size in stroke_sizes)
    return Level(settings.resolution, shrink, heights)
