"""The camera of each step: whole views as in the paper, or tiles of wide views and close-ups."""

import math
from dataclasses import dataclass

import numpy as np

from gsst.gast.features import CELL
from gsst.gast.schedule import Level, view_at
from gsst.gast.settings import GastSettings
from gsst.gast.views import View, crop_cameras
from gsst.scene.cameras import Cameras

TILE = 8 / 9  # the longest side of one, over a wide view's
CLOSE_ZOOM = 3.0  # from wide views to the first close-ups
_CLOSE_SHARES = (0.45, 0.75)  # of the steps, at the start of a run and at its end
_JITTER = ((-0.2, 0.1), (-0.2, 0.25))  # of the log of the zoom, in wide views and close-ups


@dataclass(frozen=True)
class Shot:
    camera: Cameras
    rank: int  # 0 is wide, 1 a close-up, and 2 nearer still
    view: int | None = None  # set if later steps take the very same shot
    lamp: int = 0  # which side its surface is lit from


class WholeViews:
    """Each view in turn, cropped to what is painted."""

    def __init__(self, cameras: Cameras, views: list[View], level: Level, settings: GastSettings) -> None:
        self._cameras, self._seed = crop_cameras(cameras, views, level), settings.seed

    def __getitem__(self, step: int) -> Shot:
        view = view_at(step, len(self._cameras), self._seed)
        return Shot(self._cameras[view], 0, view, step % 2)


class Tiles:
    """A new tile for every step, of one size in pixels for wide views and one for close-ups.

    No two have quite the same zoom or place, so the paint cannot come to suit one grid of pixels.
    """

    def __init__(self, cameras: Cameras, views: list[View], level: Level, settings: GastSettings) -> None:
        self._views, self._settings = views, settings
        self._cameras = cameras[[view.index for view in views]].resized(level.long_side)
        cell, most = CELL * level.shrink, TILE * level.long_side
        painted = (
            np.array([np.subtract(view.bounds[2:], view.bounds[:2]) for view in views]) * self._cameras.sizes
        )
        # No larger than what most views have to paint, so that empty space costs little.
        usual = np.quantile(painted, 0.75, axis=0) + 2 * cell
        close = np.minimum(most, usual * settings.zoom * 0.8)
        self._sizes = [
            cell * np.maximum(2, np.round(size / cell)).astype(int)
            for size in (np.minimum(usual, most), close, close)
        ]
        self._interest = np.stack([view.interest.sum(dim=(1, 2)).double().numpy() for view in views], axis=1)
        plans = [self._plan(step) for step in range(settings.steps)]
        self._places = [(view, rank) for view, rank, _ in plans]
        self._lamps = (np.cumsum([not rank for _, rank in self._places]) % 2).tolist()
        crops = self._cameras.Ks.new_tensor([crop for _, _, crop in plans]).view(-1, 3, 3)
        self._Ks = crops @ self._cameras.Ks[[view for view, _ in self._places]]

    def __getitem__(self, step: int) -> Shot:
        view, rank = self._places[step]
        viewmats, Ks = self._cameras.viewmats[view : view + 1], self._Ks[step : step + 1]
        return Shot(Cameras(viewmats, Ks, (tuple(self._sizes[rank].tolist()),)), rank, lamp=self._lamps[step])

    def _plan(self, step: int) -> tuple[int, int, list[list[float]]]:
        """The view, the rank, and the matrix from the view's pixels to the tile's."""
        settings = self._settings
        random = np.random.default_rng([settings.seed, step])
        rank = _rank_at(step, settings)
        # A small region gets tiles of its own, far more than its area would.
        areas = self._interest.sum(axis=1)
        region = _draw(random, np.sqrt(areas / areas.sum()) + 0.25 * (areas > 0))
        view = view_at(step, len(self._views), settings.seed)
        if not self._interest[region, view]:
            view = _draw(random, self._interest[region])
        interest = self._views[view].interest[region].double().numpy()
        size = np.array(self._cameras.sizes[view])
        cell = size / interest.shape[::-1]
        shown = np.argwhere(interest.T > 0)
        low, high = shown.min(axis=0) * cell, (shown.max(axis=0) + 1) * cell

        zoom = (1.0, min(settings.zoom, CLOSE_ZOOM), settings.zoom)[rank]
        if rank:  # A region that would fill little of the tile is seen from nearer.
            zoom *= np.clip(0.7 * TILE * size.max() / (zoom * (high - low).max()), 1, 2)
        zoom *= math.exp(random.uniform(*_JITTER[min(rank, 1)]))
        row, column = divmod(
            _draw(random, interest.flatten() if rank else (interest.flatten() > 0) * 1.0), interest.shape[1]
        )
        center = (np.array([column, row]) + random.random(2)) * cell
        # The tile stays on what is painted, or is centred on it where that is smaller.
        slack = np.maximum((high - low - self._sizes[rank] / zoom) / 2, 0)
        center = np.clip(center, (low + high) / 2 - slack, (low + high) / 2 + slack)
        left, top = center * zoom - self._sizes[rank] / 2
        return view, rank, [[zoom, 0.0, -left], [0.0, zoom, -top], [0.0, 0.0, 1.0]]


def _rank_at(step: int, settings: GastSettings) -> int:
    """Large strokes come first. The share of close-ups rises through the run, evenly and not by chance."""
    if settings.zoom <= 1:
        return 0
    first, last = _CLOSE_SHARES
    share = first + (last - first) * step / settings.steps
    turn = (0.5 + step * (math.sqrt(5) - 1) / 2) % 1
    if settings.zoom > CLOSE_ZOOM:
        nearest = 0.7 * step / settings.steps
        return 2 if turn < nearest else int(turn < nearest + (1 - nearest) * share)
    return int(turn < share)


def _draw(random: np.random.Generator, weights: np.ndarray) -> int:
    return int(random.choice(len(weights), p=weights / weights.sum()))
