"""Styles, and which of them share a part of the scene."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.gast.colors import ColorMap, Palette
from gsst.gast.regions import Region, describe
from gsst.gast.settings import REGION_CONTROLS, GastSettings
from gsst.gast.tones import ToneMap
from gsst.pictures.paint import find_paint
from gsst.settings import refuse_unknown

_GROUND_PATCHES = 6  # along each side of the ground that a drawing is laid on
MAX_REGIONS = 64


@dataclass(frozen=True, eq=False)
class Style:
    """A picture to paint with."""

    image: Tensor  # [H, W, 3] in 0..1
    depth: Tensor | None = None  # [h, w] of any size and range, bright where near; None is luminance relief
    weight: float = 1.0  # among the styles of its region
    region: Region | None = None  # None is everything that no other style's region holds
    alpha: Tensor | None = None  # [H, W] where the picture is transparent; `image` is then laid on white
    controls: Mapping[str, float] = field(default_factory=dict)  # its region's own, such as strength

    def __post_init__(self) -> None:
        if not 0 <= self.weight < math.inf:
            raise GsstError(f"A style's weight must be a number of at least 0, not {self.weight!r}.")
        refuse_unknown(self.controls, REGION_CONTROLS)


@dataclass(frozen=True, eq=False)
class Blend:
    """The styles of one region."""

    region: Region | None
    styles: tuple[Style, ...]
    weights: tuple[float, ...]  # they sum to 1
    settings: GastSettings  # the run's, with the region's own controls


@dataclass(frozen=True)
class Recoloring:
    """A share of the way along each of some colour maps. The rest of the way is the colour itself."""

    parts: tuple[tuple[float, ColorMap | ToneMap], ...] = ()

    def __call__(self, colors: Tensor) -> Tensor:
        return sum((share * (change(colors) - colors) for share, change in self.parts), colors)

    def linear(self, differences: Tensor) -> Tensor:
        """Maps differences of colours [..., 3], such as the higher harmonics."""
        changes = (share * (change.linear(differences) - differences) for share, change in self.parts)
        return sum(changes, differences)


@dataclass(frozen=True)
class ColorPlan:
    """What brings a region and each of its styles to the colours that the result should have."""

    scene: Recoloring
    styles: tuple[Recoloring, ...]
    result: Palette


def blend_by_region(styles: Sequence[Style], settings: GastSettings) -> list[Blend]:
    regions = list(dict.fromkeys(style.region for style in styles))
    if not 1 <= len(regions) <= MAX_REGIONS:
        raise GsstError(f"Give at least one style, and at most {MAX_REGIONS} regions.")
    blends = []
    for region in regions:
        chosen = tuple(style for style in styles if style.region == region and style.weight > 0)
        if not chosen:
            raise GsstError("Every style of a region has weight 0. Give one of them a weight above 0.")
        own, *others = (replace(settings, **style.controls) for style in chosen)  # type: ignore[arg-type]
        if any(other != own for other in others):
            raise GsstError(f"The styles of {describe(region)} have different controls. Give them the same.")
        total = sum(style.weight for style in chosen)
        blends.append(Blend(region, chosen, tuple(style.weight / total for style in chosen), own))
    return blends


def paint_of(style: Style, scene: Palette) -> Style:
    """The style without its border. Its `alpha`, if any is left, says where the paint is."""
    # The scene shows through a drawing, so its lines go on patches of the scene's own colours.
    rows = torch.randperm(len(scene.samples), generator=torch.Generator().manual_seed(0))
    ground = scene.samples[rows[: _GROUND_PATCHES**2]].view(_GROUND_PATCHES, _GROUND_PATCHES, 3)
    alpha, depth = (None if each is None else each.float().cpu() for each in (style.alpha, style.depth))
    paint = find_paint(style.image.float().cpu(), alpha, depth, ground)
    return replace(style, image=paint.image, depth=paint.depth, alpha=paint.alpha)


def plan_colors(blend: Blend, scene: Palette, palette: Palette | None) -> ColorPlan:
    """The styles are recoloured too, or their features would pull the scene back to their own colours."""
    settings = blend.settings
    own = [Palette.of(style.image, style.alpha) for style in blend.styles]
    target = palette or Palette.blend(own, blend.weights)
    share = min(settings.strength, 1.0) if settings.changes_colors and not settings.keep_colors else 0.0
    between = ToneMap.between if settings.color_match == "tones" else ColorMap.between

    def moved(source: Palette, *goals: tuple[float, Palette]) -> Recoloring:
        return Recoloring(tuple((part, between(source, goal)) for part, goal in goals if part))

    to_target = 1.0 if settings.schedule == "geometry" else share
    is_target = palette is None and len(own) == 1
    return ColorPlan(
        moved(scene, (share, target)),
        tuple(moved(each, (1 - to_target, scene), (to_target * (not is_target), target)) for each in own),
        Palette.blend([scene, target], [1 - share, share]),
    )


def color_axes(plans: Sequence[ColorPlan], settings: GastSettings) -> Tensor:
    """[1 or 3, 3] the directions in which colours take their steps.

    Adam gives every direction a step of the same size. Along red, green and blue that scatters hues which
    the style does not have.
    """
    if settings.keep_colors:
        return torch.ones(1, 3)
    if not settings.palette_steps:
        return torch.eye(3)
    palettes = [plan.result for plan in plans]
    return Palette.blend(palettes, [1 / len(palettes)] * len(palettes)).axes().float()
