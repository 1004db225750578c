"""The pictures that a run paints with, as a user gives them, and where each applies."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.gast.regions import Masks
from gsst.gast.settings import REGION_CONTROLS, Box, Sphere
from gsst.io.images import Picture, load_with_alpha
from gsst.networks.depth import SOURCE_WORDS, StyleDepth, style_depth
from gsst.run.cache import Cache
from gsst.settings import Keywords, as_tuple, check_value, flag

STYLE_KEYWORDS = {"style": (), "style_weight": 1.0, "style_depth": "auto", "region": "rest"}  # with defaults
_LONGEST_SIDE = 4096  # a larger style only costs memory: every method shrinks it further


@dataclass(frozen=True, eq=False)
class StyleSpec:
    image: Picture
    weight: float
    depth: str | Path  # auto, model, relief or a file
    region: Box | Sphere | Masks | Path | None  # A path is a folder of masks, and None is the rest.
    controls: Mapping[str, float]  # its region's own

    def facts(self) -> dict[str, Any]:
        return {
            "image": named(self.image),
            "weight": self.weight,
            "region": named(self.region),
            **self.controls,
        }


def styles_of(given: Keywords) -> tuple[StyleSpec, ...]:
    """A keyword has one value for all styles, or one for each. A control may have one for each region."""
    lists = {name: as_tuple(given.get(name, default)) for name, default in STYLE_KEYWORDS.items()}
    if not lists["style"]:
        raise GsstError("Give at least one --style.")
    count = len(lists["style"]) if lists["style"][1:] else len(lists["region"])  # One may go on many regions.
    for name, values in lists.items():
        if len(values) not in (1, count):
            raise GsstError(
                f"{flag(name)} is given {len(values)} times and --style {count}. "
                "Give it once, or once for each style."
            )
    images, weights, depths, places = (values * (count // len(values)) for values in lists.values())
    for weight in weights:
        check_value("style_weight", weight, float, 0)
    if not any(weights):
        raise GsstError("At least one style-weight must be above 0.")

    regions = list(map(_region_of, places))
    distinct = list(dict.fromkeys(regions))
    controls: list[dict[str, float]] = [{} for _ in images]
    for name in (name for name in REGION_CONTROLS if isinstance(given.get(name), list | tuple)):
        if len(values := given[name]) not in (len(distinct), count):
            raise GsstError(
                f"{flag(name)} is given {len(values)} times, for {len(distinct)} "
                f"region{'s' * (len(distinct) > 1)}. Give it once, or once for each --region."
            )
        for index, own in enumerate(controls):
            own[name] = values[index if len(values) == count else distinct.index(regions[index])]
    sources = [each if each in SOURCE_WORDS else Path(each) for each in depths]
    return tuple(map(StyleSpec, map(as_picture, images), weights, sources, regions, controls))


def as_picture(source: Picture) -> Picture:
    return Path(source) if isinstance(source, str) else source


def read_picture(source: Picture, cache: Cache) -> tuple[Tensor, Tensor | None]:
    """[H, W, 3] in 0..1, and its alpha."""
    return cache.get(load_with_alpha, source, _LONGEST_SIDE)


def read_depth(style: StyleSpec, model: str | Path, device: torch.device, cache: Cache) -> StyleDepth:
    image = read_picture(style.image, cache)[0]

    def on_cpu() -> StyleDepth:
        found = style_depth(image.to(device), style.depth, model, cache)
        return StyleDepth(found.depth.cpu(), found.source)

    return cache.latest((StyleDepth, image), (style.depth, model), on_cpu)


def named(source: object) -> str | None:
    """How the record names an input."""
    if source is None:
        return None
    return str(source) if isinstance(source, str | Path | Box | Sphere) else "in memory"


def _region_of(region: Any) -> Box | Sphere | Masks | Path | None:
    if region is None or isinstance(region, Box | Sphere | Masks):
        return region
    with suppress(ValueError):
        shape, _, text = str(region).partition(":")
        match shape, [float(part) for part in text.split(",")]:
            case "box", [x0, y0, z0, x1, y1, z1]:
                return Box((x0, y0, z0), (x1, y1, z1))
            case "sphere", [x, y, z, radius]:
                return Sphere((x, y, z), radius)
    if region == "rest" or Path(str(region)).is_dir():
        return None if region == "rest" else Path(region)
    raise GsstError(
        f"{str(region)!r} is not a region. Use box:X0,Y0,Z0,X1,Y1,Z1, sphere:X,Y,Z,RADIUS, "
        "a folder of masks, or rest."
    )
