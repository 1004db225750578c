"""A batch at a glance."""

from collections.abc import Mapping
from pathlib import Path

import torch
from PIL import Image

from gsst.errors import GsstError
from gsst.io.images import load_image
from gsst.pictures.sheets import contact_sheet, to_image
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range

_CELL_SIDE, _GRID_SIDE = 320, 6400


@torch.no_grad()
def thumbnail(splats: Splats, cameras: Cameras) -> torch.Tensor:
    view = cameras[0].resized(min(2 * _CELL_SIDE, max(cameras.sizes[0])))
    return render(splats, view, near=depth_range(splats, cameras).near).color[0]


def grid_sheet(styles: Mapping[str, Path], results: Mapping[str, Path | None]) -> Image.Image:
    """The styles, and below them a row for each scene. `results` are by SCENE/STYLE; None has failed."""
    side = max(1, min(_CELL_SIDE, _GRID_SIDE // max(len(styles), len(results) // len(styles) + 1)))

    def picture(file: Path | None) -> Image.Image:
        try:
            return to_image(load_image(file, side) if file else torch.zeros(1, 1, 3))
        except GsstError:
            return picture(None)

    labels = [*styles, *(name.split("/")[0] + ": failed" * (not file) for name, file in results.items())]
    pictures = [*map(picture, styles.values()), *map(picture, results.values())]
    return contact_sheet(pictures, labels, columns=len(styles), cell=(side, side * 3 // 4 or 1))
