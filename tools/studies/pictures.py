"""A strip for each control, and the gallery."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gsst.gast.pictures import resize
from gsst.gast.regions import Masks
from gsst.gast.settings import PRESETS, Box, Sphere
from gsst.gast.styles import Style
from gsst.pictures.sheets import contact_sheet
from tools.studies.pebbles import pebbles
from tools.studies.runs import Studio
from tools.studies.shots import VIEWS, Shots, save_sheet, save_small

_STRIP = replace(PRESETS["preview"], resolution=378)
_FIRST, _SECOND = "starry_night", "edtaonisl"
_FACE, _SIGN, _BRIDGE = (0.7, 0.2), (0.5, 0.22), (0.5, 0.76)  # where close-ups look, across and down

Panels = dict[str, dict[str, Any]]
"""By label: changes to the settings, and `styles` or `palette`."""


def strips(studio: Studio) -> None:
    first, second = studio.painting(_FIRST), studio.painting(_SECOND)
    _strip(studio, "strength", _sweep("strength", 0, 0.25, 0.5, 1, 2))
    _strip(studio, "detail", _sweep("detail", 0, 1, 2), second="close-up")
    _strip(studio, "geometry", _sweep("geometry", 0, 1, 3), second="depth")
    _strip(studio, "stroke-size", _sweep("stroke_size", 0.5, 1, 2))
    colors: Panels = {
        "input": {"strength": 0.0},
        "default": {},
        "keep colours": {"keep_colors": True},
        "palette": {"palette": studio.painting("the_scream")},
    }
    _strip(studio, "colors", colors)
    blends: Panels = {
        f"{3 - weight} : {weight}": {
            "styles": [Style(first, weight=3 - weight), Style(second, weight=weight)]
        }
        for weight in (1, 3)
    }
    _strip(studio, "blend", {"3 : 0": {}, **blends})

    splats, cameras = studio.scene("angel")  # up is -y
    top, waist = splats.means[:, 1].quantile(splats.means.new_tensor([0.001, 0.6])).tolist()
    statue = Box((-torch.inf,) * 3, (torch.inf, waist, torch.inf))
    x, y, z = splats.means[splats.means[:, 1] < top + 0.15 * (waist - top)].median(dim=0).values.tolist()
    width, height = cameras.sizes[0]
    stripes = (torch.arange(height) * 9 // height % 2).float()[:, None].expand(-1, width)
    regions: Panels = {
        "box": {"styles": [Style(first, region=statue)]},
        "feathered sphere": {
            "styles": [Style(first, region=Sphere((x, y, z), 0.45 * (waist - top)))],
            "feather": 0.5,
        },
        "mask": {"styles": [Style(first, region=Masks({5: stripes}))]},
        "box, rest": {"styles": [Style(first, region=statue), Style(second)]},
    }
    _strip(studio, "regions", regions)


def gallery(studio: Studio) -> None:
    """Each input, its result with the style in a corner, and a close-up or the lit surface."""

    def panels(scene: str, name: str, place: tuple[float, float], drawn: Style | None = None) -> list[Tensor]:
        shots, style = Shots(*studio.scene(scene), VIEWS[scene]), drawn or Style(studio.painting(name))
        result = studio.paint(scene, name, "standard", PRESETS["standard"], styles=[style])
        painted = [_with_inset(shots.color(result), style.image), shots.close_up(result, *place)]
        return [*painted, shots.depth(result)] if drawn else [shots.color(shots.original), *painted]

    objects = panels("guitar", "composition_vii", _BRIDGE) + panels("angel", "great_wave", _FACE)
    objects += panels("angel", "pebbles", (0.65, 0.55), pebbles())
    upper = contact_sheet(panels("flowers", "starry_night", _SIGN), columns=3)
    lower = contact_sheet(objects, columns=len(objects))
    upper = upper.resize((lower.width, round(upper.height * lower.width / upper.width)))
    sheet = upper.crop((0, 0, upper.width, upper.height + lower.height))
    sheet.paste(lower, (0, upper.height))
    save_small(sheet, studio.pictures / "gallery.webp")


def _sweep(name: str, *values: float) -> Panels:
    return {f"{name.replace('_', ' ')} {value}": {} if value == 1 else {name: value} for value in values}


def _strip(studio: Studio, name: str, panels: Panels, second: str = "") -> None:
    results = []
    for label, changes in panels.items():
        inputs = {key: value for key, value in changes.items() if key in ("styles", "palette")}
        settings = replace(_STRIP, **{key: value for key, value in changes.items() if key not in inputs})
        run = f"strip {label.replace(':', 'to')}" if changes else "strip"
        results.append(studio.paint("angel", _FIRST, run, settings, **inputs))
    shots = Shots(*studio.scene("angel"), VIEWS["angel"])
    others = {"depth": shots.depth, "close-up": lambda result: shots.close_up(result, *_FACE)}
    kinds = [shots.color, *([others[second]] if second else [])]
    pictures = [kind(result) for kind in kinds for result in results]
    save_sheet(pictures, [*panels] * len(kinds), len(pictures), studio.pictures / f"{name}.webp")


def _with_inset(picture: Tensor, style: Tensor, side: int = 64) -> Tensor:
    factor = side / max(style.shape[:2])
    inset = resize(style, (round(style.shape[1] * factor), round(style.shape[0] * factor)))
    picture = picture.clone()
    picture[: inset.shape[0], : inset.shape[1]] = inset
    return picture
