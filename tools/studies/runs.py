"""Stylizations by name. Each is kept in a folder and made only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from gsst.gast.settings import GastSettings
from gsst.gast.styles import Style
from gsst.gast.stylizer import Stylizer
from gsst.io.cameras import load_cameras, save_cameras
from gsst.io.images import load_image
from gsst.io.splats import load, save
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.scene.viewpoints import choose_viewpoints


@dataclass(frozen=True)
class Studio:
    data: Path  # the folder that holds splats/ and styles/
    folder: Path  # for results
    device: torch.device
    pictures: Path

    @cache  # noqa: B019 (there is one studio, for the whole process)
    def scene(self, name: str) -> tuple[Splats, Cameras]:
        source = self.data / "splats" / name
        if source.is_dir():
            return load(source / "point_cloud.ply").to(self.device), load_cameras(source / "cameras.json")
        splats, chosen = load(next(source.parent.glob(f"{name}.*"))), self.folder / f"{name}.cameras.json"
        if not chosen.exists():
            save_cameras(choose_viewpoints(splats).cameras, chosen)
        return splats.to(self.device), load_cameras(chosen)

    def painting(self, name: str) -> Tensor:
        return load_image(next((self.data / "styles").glob(f"{name}.*")))

    def paint(
        self,
        scene: str,
        style: str,
        label: str,
        settings: GastSettings,
        *,
        styles: Sequence[Style] = (),
        palette: Tensor | None = None,
    ) -> Splats:
        """`styles` replaces the one painting that `style` names. Style depth is luminance relief."""
        path = self.path(scene, style, label)
        if not path.exists():
            styles = styles or [Style(self.painting(style))]
            save(Stylizer(*self.scene(scene), styles, settings, palette=palette).run(), path)
        return load(path).to(self.device)

    def path(self, scene: str, style: str, label: str) -> Path:
        return self.folder / f"{scene}-{style}-{label.replace(' ', '_')}.ply"
