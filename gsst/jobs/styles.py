"""The pictures that a run paints with, as a user gives them, and where each applies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.gast.regions import Masks
from gsst.gast.settings import Box, Sphere
from gsst.gast.styles import Style
from gsst.io.images import load_with_alpha
from gsst.io.images.mask_folder import MaskFolder
from gsst.networks.depth import DEFAULT_MODEL, SOURCE_WORDS, StyleDepth, style_depth
from gsst.networks.vgg import Vgg16
from gsst.pictures.paint import find_paint
from gsst.run.cache import kept
from gsst.scene.cameras import Cameras
from gsst.settings import check_value

_LONGEST_SIDE = 4096  # a larger style only costs memory: every method shrinks it further


@dataclass(frozen=True, eq=False)
class Look:
    """The first four fields take one value for all styles or a list of one for each, and keep a tuple."""

    style: Any  # path, PIL image, array or tensor
    style_weight: Any = 1.0
    style_depth: Any = "auto"  # auto, model, relief or a path
    region: Any = None  # None or "rest", a Box, Sphere or Masks, its text, or a folder of masks
    palette: Any = None  # a picture, as for `style`
    depth_model: str | Path = DEFAULT_MODEL
    vgg: str | Path | None = None

    def __post_init__(self) -> None:
        styles = _as_tuple(self.style)
        if not styles:
            raise GsstError("Give at least one style.")
        if len(styles) == 1:  # One style may go on several regions, each with its own controls.
            styles *= len(_as_tuple(self.region)) or 1
        object.__setattr__(self, "style", styles)
        for name in ("style_weight", "style_depth", "region"):
            values = _as_tuple(getattr(self, name))
            if len(values) not in (1, len(styles)):
                flag = "--" + name.replace("_", "-")
                raise GsstError(
                    f"{flag} is given {len(values)} times and --style {len(styles)}. "
                    "Give it once, or once for each style."
                )
            object.__setattr__(self, name, values * (len(styles) // len(values)))
        object.__setattr__(self, "region", tuple(map(_parse_region, self.region)))
        for weight in self.style_weight:
            check_value("style_weight", weight, float, 0)
        if not any(self.style_weight):
            raise GsstError("At least one style-weight must be above 0.")

    def check(self) -> None:
        """Reads each picture and the network, for a job that has long work to do before it needs them."""
        self.palette_picture()
        kept(Vgg16, weights=self.vgg)
        for (image, _), source in zip(self.pictures(), self.style_depth, strict=True):
            if source not in ("auto", "relief"):
                kept(_depth_on_cpu, image, source, self.depth_model, torch.device("cpu"))

    def paths(self) -> list[Path]:
        """The files and folders that it reads."""
        depths = [source for source in self.style_depth if source not in SOURCE_WORDS]
        given = [*self.style, *depths, *self.region, self.palette, self.depth_model, self.vgg]
        return [Path(source) for source in given if isinstance(source, str | Path)]

    def pictures(self) -> list[tuple[Tensor, Tensor | None]]:
        """Each style as [H, W, 3] in 0..1, with its alpha."""
        return [kept(load_with_alpha, source, _LONGEST_SIDE) for source in self.style]

    def images(self) -> list[Tensor]:
        """The paint of each style, as a whole picture."""
        return [kept(find_paint, *picture).image for picture in self.pictures()]

    def palette_picture(self) -> tuple[Tensor, Tensor | None] | None:
        return None if self.palette is None else kept(load_with_alpha, self.palette, _LONGEST_SIDE)

    def controls(self, given: Mapping[str, Sequence[float]]) -> list[dict[str, float]]:
        """Each style's own, from lists that have a value for each region, or for each style."""
        regions = list(dict.fromkeys(self.region))
        controls: list[dict[str, float]] = [{} for _ in self.style]
        for name, values in given.items():
            if len(values) not in (1, len(regions), len(self.style)):
                raise GsstError(
                    f"--{name.replace('_', '-')} is given {len(values)} times, for {len(regions)} "
                    f"region{'s' * (len(regions) > 1)}. Give it once, or once for each --region."
                )
            for index, (own, region) in enumerate(zip(controls, self.region, strict=True)):
                own[name] = values[
                    index if len(values) == len(self.style) else regions.index(region) % len(values)
                ]
        return controls

    def gast_styles(
        self, cameras: Cameras, controls: Sequence[Mapping[str, float]], device: torch.device
    ) -> tuple[list[Style], list[dict[str, Any]]]:
        """The styles with their depths, regions and `controls`, and what the record says of each."""
        masks = {path: Masks(MaskFolder(path, cameras)) for path in self.region if isinstance(path, Path)}
        styles, facts = [], []
        for index, ((image, alpha), own) in enumerate(zip(self.pictures(), controls, strict=True)):
            source, weight, region = self.style[index], self.style_weight[index], self.region[index]
            depth = kept(_depth_on_cpu, image, self.style_depth[index], self.depth_model, device)
            styles.append(Style(image, depth.depth, weight, masks.get(region, region), alpha, own))
            facts.append(
                {
                    "image": named(source),
                    "weight": weight,
                    "depth": depth.source,
                    "region": named(region),
                    **own,
                }
            )
        return styles, facts


def _depth_on_cpu(image: Tensor, source: str | Path, model: str | Path, device: torch.device) -> StyleDepth:
    found = style_depth(image.to(device), source, model)
    return StyleDepth(found.depth.cpu(), found.source)


def named(source: Any) -> str | None:
    """How the record names an input."""
    if source is None:
        return None
    return str(source) if isinstance(source, str | Path | Box | Sphere) else "in memory"


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _parse_region(region: Any) -> Box | Sphere | Masks | Path | None:
    if region is None or region == "rest":
        return None
    if isinstance(region, Box | Sphere | Masks):
        return region
    shape = re.fullmatch(r"(box|sphere):(.*)", region) if isinstance(region, str) else None
    numbers = _numbers(shape[2]) if shape else []
    if shape and shape[1] == "box" and len(numbers) == 6:
        return Box((numbers[0], numbers[1], numbers[2]), (numbers[3], numbers[4], numbers[5]))
    if shape and shape[1] == "sphere" and len(numbers) == 4:
        return Sphere((numbers[0], numbers[1], numbers[2]), numbers[3])
    if isinstance(region, str | Path) and Path(region).is_dir():
        return Path(region)
    raise GsstError(
        f"{str(region)!r} is not a region. Use box:X0,Y0,Z0,X1,Y1,Z1, sphere:X,Y,Z,RADIUS, "
        "a folder of masks, or rest."
    )


def _numbers(text: str) -> Sequence[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return []
