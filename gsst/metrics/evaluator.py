"""Scores stylized versions of one scene against one style."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.metrics.close_ups import close_up
from gsst.metrics.consistency import warp, with_surface_depth
from gsst.metrics.content import CONTENT_LAYER, SUBJECT_COVER, content_kept, layout_kept, subject_patches
from gsst.metrics.geometry import center_shift, check_same_frame, shape_change
from gsst.metrics.pixels import contrast, root_mean_square, speckle
from gsst.metrics.scores import Scores
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import Shot, Station, choose_stations
from gsst.metrics.style import (
    PATCH_STYLE_HEIGHT,
    NormalFit,
    frechet_distance,
    halved,
    patch_distance,
    with_height,
)
from gsst.metrics.surface import STYLE_DEPTH_HEIGHTS, lit_style, lit_view
from gsst.networks.dino import Dino
from gsst.networks.inception import InceptionStem
from gsst.networks.lpips import lpips_if_available
from gsst.networks.vgg import Vgg16
from gsst.networks.vgg_weights import STYLE_LAYERS
from gsst.ops.match import PreparedKeys, prepare_keys
from gsst.profiling import profiled
from gsst.run.cache import Cache
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range

_SHORTEST_SIDE = 32
_LONGEST_STYLE_ASPECT = 20
_FEWEST_PIXELS = 128  # below which a view says nothing; twice SIFID's channels


class Evaluator:
    """Make it once for a scene and a style, then `score` any number of results, on the scene's device.

    `cameras` are those that were trained on: the scored views lie between them. `style` is [H, W, 3] in 0..1.
    `style_depth` is [H, W] in 0..1, bright where near; without it, shape is not scored.
    """

    @torch.no_grad()
    @profiled("set up")
    def __init__(
        self,
        original: Splats,
        cameras: Cameras,
        style: Tensor,
        settings: EvaluationSettings | None = None,
        *,
        style_depth: Tensor | None = None,
        vgg: str | Path | None = None,
        inception: str | Path | None = None,
        dino: str | Path | None = None,
        cache: Cache | None = None,
    ) -> None:
        cache = cache or Cache()
        self.original, self.settings = original, settings or EvaluationSettings()
        self.style = style = style.to(original.device)
        cameras = cameras.resized(self.settings.resolution)
        _check_sizes(cameras.sizes[0], style)
        self.depths = depth_range(original, cameras)
        self.stations = choose_stations(original, cameras, self.settings.frames, self.depths.median)
        self.close_ups = {
            station: close_up(self.shot(original, station.camera), turn)
            for turn, station in enumerate(self.stations)
        }

        self._dino = cache.get(Dino, original.device, dino)
        self._original_tokens: dict[Cameras, Tensor] = {}
        self._inception = cache.get(InceptionStem, original.device, inception)
        self._vgg = cache.get(Vgg16, original.device, vgg, (*STYLE_LAYERS, CONTENT_LAYER))
        self._lpips = cache.get(lpips_if_available, original.device, vgg) if self.settings.lpips else None

        height = cameras.sizes[0][1]
        self._style_moments = NormalFit.of(
            self._inception(with_height(style, height, _SHORTEST_SIDE)).flatten(0, 1)
        )
        small_style = with_height(style, round(PATCH_STYLE_HEIGHT * height), self._vgg.smallest_side)
        self._style_keys = self._keys([small_style])

        self.style_surfaces: list[Tensor] = []
        if style_depth is not None:
            self.style_surfaces = [
                lit_style(style_depth.to(style.device), round(size * height / 2), self._vgg.smallest_side)
                for size in STYLE_DEPTH_HEIGHTS
            ]
        self._surface_keys = self._keys(self.style_surfaces) if self.style_surfaces else None

    def _keys(self, pictures: Sequence[Tensor]) -> PreparedKeys:
        layers = zip(*(self._vgg(picture)[:-1] for picture in pictures), strict=True)
        return prepare_keys([torch.cat([maps.flatten(0, 1) for maps in layer]) for layer in layers])

    def shot(self, splats: Splats, camera: Cameras) -> Shot:
        return Shot.of(splats, camera, self.depths.near)

    def warps(self, splats: Splats, shot: Shot, station: Station) -> dict[str, tuple[Tensor, Tensor]]:
        """For each range, the partner's view carried into `shot`, and the pixels that the two share."""
        partners = [self.shot(splats, camera) for camera in station.partners.values()]
        target, *sources = (with_surface_depth(each, splats, self.depths.near) for each in (shot, *partners))
        return {name: warp(source, target) for name, source in zip(station.partners, sources, strict=True)}

    @torch.no_grad()
    @profiled("score")
    def score(self, stylized: Splats, advance: Callable[[], None] = lambda: None) -> Scores:
        """`advance` is called after each station."""
        values = defaultdict(list)
        if stylized is self.original:
            values["center_shift"].append(0.0)
        else:
            stylized = stylized.to(self.original.device)
            check_same_frame(self.original, stylized)
            values["center_shift"].append(center_shift(self.original, stylized) / self.depths.median)
        for station in self.stations:
            for name, value in self._score_station(stylized, station).items():
                values[name].append(value)
            advance()
        if "holes" not in values:
            raise GsstError(
                "The scene is too small in these views to score. Raise the resolution, or give --cameras."
            )
        return Scores(**{name: fmean(found) for name, found in values.items()})

    def _score_station(self, stylized: Splats, station: Station) -> dict[str, float]:
        before, after = self._shots(stylized, station.camera)
        if before.covered.sum() < _FEWEST_PIXELS:
            return {}
        scores = shape_change(before, after) | self._subject(station.camera, before, after)
        if after.covered.sum() >= _FEWEST_PIXELS:
            scores |= self._looks(before, after) | self._shape(after)
            scores |= self._consistency(stylized, after, station)
        return scores | self._close_up(stylized, self.close_ups[station])

    def _shots(self, stylized: Splats, camera: Cameras) -> tuple[Shot, Shot]:
        before = self.shot(self.original, camera)
        return before, before if stylized is self.original else self.shot(stylized, camera)

    @profiled("close-up")
    def _close_up(self, stylized: Splats, camera: Cameras) -> dict[str, float]:
        before, after = self._shots(stylized, camera)
        scores = self._subject(camera, before, after) | self._style(
            after, self._vgg(halved(after.color))[:-1]
        )
        return {f"close_{name}": value for name, value in scores.items()}

    def _subject(self, camera: Cameras, before: Shot, after: Shot) -> dict[str, float]:
        patches = subject_patches(self.settings.resolution)
        if camera not in self._original_tokens:
            self._original_tokens[camera] = self._dino(before.color, patches)
        original = self._original_tokens[camera]
        if (cells := before.covered_cells(original, SUBJECT_COVER)).sum() <= 1:
            return {}
        tokens = original if after is before else self._dino(after.color, patches)
        return {"subject": content_kept(original, tokens, cells)}

    def _style(self, shot: Shot, maps: Sequence[Tensor]) -> dict[str, float]:
        """`maps` are the style layers of the halved shot."""
        scores = {}
        features = self._inception(shot.color)[self._inception.within(shot.covered)]
        if len(features) >= _FEWEST_PIXELS:
            scores["sifid"] = frechet_distance(self._style_moments, NormalFit.of(features))
        if (cells := shot.covered_cells(maps[0])).any():
            scores["patch_distance"] = patch_distance(maps, self._style_keys, cells)
        return scores

    @profiled("looks")
    def _looks(self, before: Shot, after: Shot) -> dict[str, float]:
        *maps, content = self._vgg(halved(after.color))
        scores = self._style(after, maps) | {
            "contrast": contrast(after.color, after.covered),
            "speckle": speckle(after.color, after.covered),
            "layout": layout_kept(before.color, after.color, before.covered),
        }
        if (cells := before.covered_cells(content)).sum() > 1:
            original_content = content if after is before else self._vgg(halved(before.color))[-1]
            scores["content"] = content_kept(original_content, content, cells)
        return scores

    @profiled("shape")
    def _shape(self, shot: Shot) -> dict[str, float]:
        if self._surface_keys is None:
            return {}
        maps = self._vgg(lit_view(shot))[:-1]
        cells = shot.covered_cells(maps[0])
        return {"shape_distance": patch_distance(maps, self._surface_keys, cells)} if cells.any() else {}

    @profiled("consistency")
    def _consistency(self, stylized: Splats, shot: Shot, station: Station) -> dict[str, float]:
        scores = {}
        features = self._lpips.features(shot.color) if self._lpips else ()
        for name, (warped, shared) in self.warps(stylized, shot, station).items():
            scores[f"{name}_overlap"] = float(shared.sum() / shot.covered.sum())
            if shared.sum() < _FEWEST_PIXELS:
                continue
            scores[f"{name}_rmse"] = error = root_mean_square((warped - shot.color)[shared])
            scores[f"{name}_relative_rmse"] = error / contrast(shot.color, shared)
            if self._lpips:
                scores[f"{name}_lpips"] = float(
                    self._lpips.between(features, self._lpips.features(warped), shared)
                )
        return scores


def _check_sizes(view: tuple[int, int], style: Tensor) -> None:
    if min(view) < _SHORTEST_SIDE:
        raise GsstError(
            f"Views of {view[0]}x{view[1]} pixels are too small to score. Score at a higher resolution."
        )
    height, width = style.shape[:2]
    if max(height, width) > _LONGEST_STYLE_ASPECT * min(height, width):
        raise GsstError(
            f"The style is {width}x{height}, over {_LONGEST_STYLE_ASPECT} times as long as wide. Crop it."
        )
