"""What the loss needs of the styles, worked out once."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gsst.gast.features import CELL, Extractor, Features, stretch
from gsst.gast.grain import grain
from gsst.gast.losses import Moments
from gsst.gast.matching import BoldKeys, NearestKeys
from gsst.gast.pictures import resize, shrink
from gsst.gast.styles import Blend, ColorPlan, Recoloring, Style
from gsst.gast.surface import LAMPS, lit_surface, solidity, style_heights
from gsst.gast.tones import brightness
from gsst.networks.depth import relief
from gsst.profiling import profiled
from gsst.run.cache import Cache
from gsst.run.digest import digest

_LEAST_SIDE, _MOST_PIXELS = 16, 2048**2
_MOST_ASPECT = 4
_SCALES = (1.33, 0.85, 0.53)  # of the style, so that a plain wall and a face each find strokes of their size
_SOLIDITY_HEIGHT = 192


@dataclass(frozen=True)
class Target:
    """The styles of one region."""

    keys: list[tuple[float, BoldKeys | NearestKeys]]  # with each style's weight
    pixels: Moments
    grain: Tensor  # [1, bands]
    features: list[Moments]  # of each colour feature map
    solidity: float  # the greatest of its styles'


def kept_target(
    blend: Blend,
    plan: ColorPlan,
    sizes: tuple[int, int],
    extractor: Extractor,
    device: torch.device,
    cache: Cache,
) -> Target:
    """In a batch, a style's target serves every scene that wants the same size and colours."""
    slot = (Target, digest([(style.image, style.depth, style.alpha) for style in blend.styles]), sizes)
    version = (blend.weights, digest(plan.styles), extractor)
    return cache.latest(slot, version, lambda: make_target(blend, plan, sizes, extractor, device))


@torch.no_grad()
@profiled("style features")
def make_target(
    blend: Blend, plan: ColorPlan, sizes: tuple[int, int], extractor: Extractor, device: torch.device
) -> Target:
    """`sizes` are the style's height in the network's input, and the factor that a view is shrunk by."""
    (height, factor), settings = sizes, extractor.settings
    is_bold = settings.search == "bold"
    keys, moments, grains, solids = [], [], [], []
    for style, weight, recolor in zip(blend.styles, blend.weights, plan.styles, strict=True):
        size = _fit(style.image, _SOLIDITY_HEIGHT)
        solid = solidity(_depth(style, size), brightness(resize(style.image.float(), size)))
        solids.append(solid)
        scales = _SCALES if is_bold else (1,)
        parts = [_features(style, recolor, solid, scale * height, extractor, device) for scale in scales]
        features = {
            name: [torch.cat(layer) for layer in zip(*(part[name] for part in parts), strict=True)]
            for name in parts[0]
        }
        image, alpha = _picture(style, recolor, factor * height, device)
        pixels = _painted(shrink(image, factor).flatten(0, 1), alpha, factor)
        paint = torch.ones_like(image[..., 0]) if alpha is None else alpha
        grains.append(weight * grain(image, paint[..., None]))
        moments.append([Moments.of(each) for each in (pixels, *features["color"])])
        if not settings.color_features:
            del features["color"]
        keys.append(
            (weight, BoldKeys(features, settings, solid) if is_bold else NearestKeys(features, settings))
        )
    colors, *maps = (Moments.blend(parts, blend.weights) for parts in zip(*moments, strict=True))
    return Target(keys, colors, torch.stack(grains).sum(dim=0), maps, max(solids))


def _picture(
    style: Style, recolor: Recoloring, height: float, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    size = _fit(style.image, height)
    alpha = None if style.alpha is None else resize(style.alpha, size).to(device)
    return recolor(resize(style.image.float(), size).to(device)).clamp(0, 1), alpha


def _features(
    style: Style, recolor: Recoloring, solid: float, height: float, extractor: Extractor, device: torch.device
) -> Features:
    image, alpha = _picture(style, recolor, height, device)
    depth = _depth(style, (image.shape[1], image.shape[0])).to(device)
    features = {"color": extractor.maps(image)}
    if extractor.settings.surface_features:
        heights = style_heights(depth, brightness(image), solid)
        features |= {name: extractor.maps(lit_surface(heights, lamp)) for lamp, name in enumerate(LAMPS)}
    features |= extractor.depth_features(depth, 1)
    return {name: [_painted(rows, alpha, CELL) for rows in maps] for name, maps in features.items()}


def _depth(style: Style, size: tuple[int, int]) -> Tensor:
    depth = relief(style.image) if style.depth is None else style.depth
    return _stretch_unless_flat(resize(depth.float(), size))


def _painted(rows: Tensor, alpha: Tensor | None, cell: int) -> Tensor:
    """The rows, one for each square of `cell` pixels, that are paint."""
    if alpha is None:
        return rows
    covered = shrink(alpha, cell).flatten()
    return rows[covered >= 0.8 * covered.max()]


def _fit(image: Tensor, height: float) -> tuple[int, int]:
    """(width, height) for a style. A panorama is made lower, so that its area stays bounded."""
    aspect = image.shape[1] / image.shape[0]
    fitted = min(height * math.sqrt(min(1, _MOST_ASPECT / aspect)), math.sqrt(_MOST_PIXELS / aspect))
    return max(_LEAST_SIDE, round(fitted * aspect)), max(_LEAST_SIDE, round(fitted))


def _stretch_unless_flat(depth: Tensor) -> Tensor:
    """Resizing leaves rounding noise on a flat picture, which stretching would turn into structure."""
    is_flat = depth.max() - depth.min() <= 1e-5 * depth.abs().max()
    return torch.zeros_like(depth) if is_flat else stretch(depth)
