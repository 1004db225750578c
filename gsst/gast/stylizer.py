"""A GAST run, one step at a time."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.gast import schedule
from gsst.gast.anchor import Anchors
from gsst.gast.canvas import Canvas
from gsst.gast.colors import Palette
from gsst.gast.coverage import coverage_facts
from gsst.gast.districts import Districts, Makers
from gsst.gast.features import Extractor
from gsst.gast.frame import MEDIAN_DEPTH, Frame
from gsst.gast.objective import Objective, Term
from gsst.gast.regions import Regions
from gsst.gast.settings import GastSettings
from gsst.gast.shots import CLOSE_ZOOM, Tiles, WholeViews
from gsst.gast.styles import Style, blend_by_region, color_axes, paint_of, plan_colors
from gsst.gast.targets import Target, kept_target
from gsst.gast.views import survey
from gsst.networks.vgg import Vgg16
from gsst.profiling import profiled
from gsst.run.cache import Cache
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats

_CHECK_EVERY = 50  # steps; each check waits for the device
_FLAT_BEND = 0.35  # of the bend rate, for flat paintings: their relief is low, and more would be noise
_LEAST_VIEWS = 24  # surveyed even for a very short run, so that its colour match is that of a long one

logger = logging.getLogger("gsst")


class Stylizer:
    """Paints `splats`, on their device, as `cameras` see them. The inputs are never changed.

    Styles that name the same region are blended by weight. `palette`, a picture [H, W, 3], gives the colours
    in place of the styles. `vgg` is a local copy of the VGG-16 weights. `terms` are added to the loss.
    """

    @profiled("set up")
    def __init__(
        self,
        splats: Splats,
        cameras: Cameras,
        styles: Sequence[Style],
        settings: GastSettings,
        *,
        palette: Tensor | None = None,
        vgg: str | Path | None = None,
        cache: Cache | None = None,
        terms: Mapping[str, Term] | None = None,
    ) -> None:
        cache = cache or Cache()
        _check_inputs(splats, palette, settings)
        blends = blend_by_region(styles, settings)
        regional = [blend.settings for blend in blends]
        # A step does whatever some region needs of it.
        painting = [each for each in regional if each.strength] or regional
        self.settings = settings = replace(
            settings,
            strength=max(each.strength for each in painting),
            geometry=max(each.geometry for each in painting),
        )
        self.total_steps = settings.steps if settings.strength > 0 else 0
        self.steps_done = 0
        self._source = splats = splats.map(lambda tensor: tensor.detach().contiguous())

        cameras = cameras.to(splats.device)
        self._frame = frame = Frame.fit(splats, cameras)
        local, cameras = frame.enter(splats), frame.enter_cameras(cameras)
        self.regions = places = [blend.region for blend in blends]
        regions = Regions(places, [each.feather for each in regional], cameras, frame.near)
        shares = regions.shares(local, splats.means)
        regions.check(shares, splats.means)
        found = survey(local, shares, places, cameras, frame.near, max(settings.steps, _LEAST_VIEWS))
        self.views, self._sightings = found.views, found.sightings

        wanted = None if palette is None else Palette.of(palette)
        plans = []
        for index, (blend, scene) in enumerate(zip(blends, found.palettes, strict=True)):
            blends[index] = replace(blend, styles=tuple(paint_of(style, scene) for style in blend.styles))
            plans.append(plan_colors(blends[index], scene, wanted))
        trained = cameras[[view.index for view in self.views]]
        recolorings = [plan.scene for plan in plans]
        self._anchors = Anchors(local, shares, regional, recolorings, trained, frame, found)
        anchor = self._anchors.split(regions)
        if added := len(anchor.splats) - len(splats):
            logger.info(
                "Split Gaussians too large to carry a stroke: %s added to %s.",
                f"{added:,}",
                f"{len(splats):,}",
            )

        dtype = torch.float32 if settings.precision == "full" else None
        self._extractor = Extractor(cache.get(Vgg16, splats.device, vgg, dtype=dtype), settings)
        level = schedule.level_for([each.stroke_size for each in regional], settings)
        self._shots = (Tiles if settings.zoom else WholeViews)(cameras, self.views, level, settings)

        def targets_at(scale: float) -> list[Target]:
            sizes = [(round(scale * height), level.shrink) for height in level.style_heights]
            each = zip(blends, plans, sizes, strict=True)
            return [kept_target(*region, self._extractor, splats.device, cache) for region in each]

        # The nearest shots sharpen the strokes of the other close-ups, and add no smaller ones.
        targets = [targets_at(1)] * 2 + (
            [targets_at(settings.zoom / CLOSE_ZOOM)] if settings.zoom > CLOSE_ZOOM else []
        )
        solidity = max(target.solidity for target in targets[0])
        bend_rate = settings.bend_rate * (_FLAT_BEND + (1 - _FLAT_BEND) * solidity)
        regional = [replace(each, bend_rate=bend_rate) for each in regional]
        make = Makers(
            lambda part: Canvas(part, color_axes(plans, settings), regional),
            lambda part: Objective(part, frame.near, level, regional, targets, self._extractor, terms or {}),
            lambda views, own: Tiles(cameras, views, level, own),
        )
        self._canvas, self._objective = make.canvas(anchor), make.objective(self._anchors.guide)
        self._districts = Districts(self._canvas, self._anchors, found, cameras, settings, make)
        self._terms: dict[str, Tensor] = {}

    @torch.enable_grad()
    @profiled("step")
    def step(self) -> Tensor:
        """Takes one step on one view. Returns its loss, without the drift term, on the device."""
        step, settings = self.steps_done, self.settings
        stage, whole = schedule.stage_at(step, settings), (self._canvas, self._objective, self._shots[step])
        canvas, objective, shot = self._districts.at(step) if self._districts else whole
        splats, rest = canvas.splats(stage), canvas.anchor.sh_rest
        terms = objective(splats, rest, shot, stage)
        loss = torch.stack(list(terms.values())).sum()
        if loss.requires_grad:
            with profiled("backward"):
                loss.backward()
        canvas.update(stage, schedule.rate_at(step, settings), shot.camera)
        self._terms |= {name: term.detach() for name, term in terms.items()}
        self.steps_done += 1
        if self.steps_done % _CHECK_EVERY == 0:
            self.check_finite()
        return loss.detach()

    def run(self) -> Splats:
        """Takes the steps that are left."""
        while self.steps_done < self.total_steps:
            self.step()
        return self.splats

    @property
    def splats(self) -> Splats:
        """A copy of the result so far: the input's rows in their order, then those that splitting added."""
        self.check_finite()
        return self._canvas.export(self._source, self._frame)

    @profiled("check")
    def check_finite(self) -> None:
        self._districts.gather()
        if not (self._canvas.is_finite() and all(term.isfinite() for term in self._terms.values())):
            raise GsstError(
                f"The loss stopped being finite by step {self.steps_done}. "
                "Try --precision full, or lower any rates and weights that were raised."
            )

    def state_dict(self) -> dict[str, Tensor]:
        self.check_finite()
        terms = {f"terms.{name}": term.cpu() for name, term in self._terms.items()}
        paint = self._canvas.state_dict() | self._districts.state_dict()
        return {"steps_done": torch.tensor(self.steps_done), **terms, **paint}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Continues a run that was built from the same inputs and settings."""
        self.steps_done = int(state["steps_done"])
        self._terms = {key.removeprefix("terms."): state[key] for key in state if key.startswith("terms.")}
        self._canvas = self._canvas.restored(state, self._anchors)
        self._districts.load_state_dict(state, self._canvas)

    def facts(self) -> dict[str, Any]:
        """For the run record."""
        self._districts.gather()
        anchor = self._canvas.anchor
        return {
            "views_used": len(self.views),
            **coverage_facts(self._sightings, self._anchors.whole, self._canvas),
            "gaussians_added": len(anchor.splats) - len(self._source),
            "median_depth": self._frame.unit * MEDIAN_DEPTH,
            "feature_type": str(self._extractor.vgg.dtype).removeprefix("torch."),
            "last_losses": {name: float(term) for name, term in sorted(self._terms.items())},
        }


def _check_inputs(splats: Splats, palette: Tensor | None, settings: GastSettings) -> None:
    if not len(splats):
        raise GsstError("The scene holds no Gaussians, so there is nothing to paint.")
    for name, tensor in splats.tensors().items():
        if not tensor.isfinite().all():
            raise GsstError(
                f"The scene's {name} are not all finite. Drop those Gaussians, as gsst.load does."
            )
    if palette is not None and settings.keep_colors:
        raise GsstError("A palette replaces the colours that keep-colors would keep. Give only one of them.")
