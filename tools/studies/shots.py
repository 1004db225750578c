"""Pictures of results, from a view that was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from gsst.pictures.depth import color_depth, depth_limits
from gsst.pictures.sheets import Picture, contact_sheet, to_image
from gsst.scene.cameras import Cameras
from gsst.scene.paths import interpolated_path
from gsst.scene.render import Rendering, render
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range

VIEWS = {"angel": 4, "guitar": 0, "flowers": 22}
"""The camera that each scene is shown from near."""
_BACKGROUND = (38 / 255, 38 / 255, 42 / 255)  # that of a contact sheet
_MARGIN = 0.03


class Shots:
    """One view of several versions of a scene, cropped to the original."""

    def __init__(self, original: Splats, cameras: Cameras, view: int = 0, long_side: int = 504) -> None:
        self.original, self._near = original, depth_range(original, cameras).near
        self._camera = interpolated_path(cameras[[view, (view + 1) % len(cameras)]], 5)[1].resized(long_side)
        before = self._render(original)
        self._limits = depth_limits([before])
        covered, margin = (before.alpha[0] > 0.5).nonzero(), round(_MARGIN * long_side)
        corners = zip(covered.amin(dim=0).tolist(), covered.amax(dim=0).tolist(), strict=True)
        self._crop = tuple(slice(max(0, low - margin), high + margin) for low, high in corners)

    def color(self, splats: Splats) -> Tensor:
        return self._render(splats).color[0][self._crop]

    def close_up(self, splats: Splats, across: float, down: float, zoom: float = 3.0) -> Tensor:
        """A picture of the same size as `color`'s, around the place at these shares of that one."""
        height, width = self.color(self.original).shape[:2]
        Ks, (rows, columns) = self._camera.Ks.clone(), self._crop
        Ks[0, :2, 2] -= Ks.new_tensor([columns.start + across * width, rows.start + down * height])
        Ks[0, :2] *= zoom
        Ks[0, :2, 2] += Ks.new_tensor([width, height]) / 2
        return self._render(splats, replace(self._camera, Ks=Ks, sizes=((width, height),))).color[0]

    def depth(self, splats: Splats) -> Tensor:
        """Lit from the upper left, as a relief map is, since strokes are low beside the scene's depth."""
        image = self._render(splats)
        surface = (image.depth[0] / image.alpha[0]).nan_to_num(1.0).log() * self._camera.Ks[0, 0, 0].item()
        down, across = torch.gradient(surface)
        light = (1.4 - down - across) / (2 * (1 + down.square() + across.square()).sqrt())
        shade = 0.4 + 0.6 * light.clamp(-0.5, 1)
        return (color_depth(image, self._limits)[0] * shade[..., None])[self._crop]

    @torch.no_grad()
    def _render(self, splats: Splats, camera: Cameras | None = None) -> Rendering:
        background = splats.means.new_tensor(_BACKGROUND)
        return render(splats, camera or self._camera, background=background, near=self._near)


def save_sheet(pictures: Sequence[Picture], labels: Sequence[str], columns: int, path: Path) -> None:
    save_small(contact_sheet(pictures, labels, columns=columns), path)


def save_small(picture: Picture, path: Path, width: int = 1600) -> None:
    image = to_image(picture)
    image.thumbnail((width, 4 * width), Image.Resampling.LANCZOS)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=75, method=6)
