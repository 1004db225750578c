"""Which cameras a run uses: those given, those found beside the scene, or new ones chosen from it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gsst.errors import GsstError
from gsst.io.cameras import camera_sets, find_cameras
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.scene.viewpoints import choose_viewpoints
from gsst.scene.visibility import check_cameras

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class Views:
    cameras: Cameras
    source: Path | None = None
    chosen: dict[str, Any] | None = None  # the layout and up axis, where gsst chose the cameras

    def facts(self) -> dict[str, Any]:
        return {"count": len(self.cameras), "source": self.source and str(self.source), "chosen": self.chosen}


@profiled("find views")
def resolve_views(
    splats: Splats,
    given: Cameras | str | Path | None,
    scene: Path | None,
    settings: ViewpointSettings,
    result: Path | None = None,
) -> Views:
    """`given` is cameras, a path, "none" to choose them, or None to look beside `scene` first.

    `result` is a painting of the scene. Its cameras come next, unless `settings` ask for other views.
    """
    if not len(splats):
        raise GsstError(f"{scene or 'The scene'} holds no Gaussians.")
    if isinstance(given, Cameras):
        views: Views | None = Views(check_cameras(splats, given))
    elif given is None:
        views = _found(splats, scene) if scene else None
        if views is None and result and settings == ViewpointSettings():
            views = _found(splats, result)
    else:
        views = None if given == "none" else _read(splats, Path(given), scene)
    if views is None:
        return _chosen(splats, settings)
    if settings != ViewpointSettings():
        logger.warning("--up, --layout and --views do nothing where there are cameras. Add --cameras none.")
    return views


def _read(splats: Splats, path: Path, scene: Path | None) -> Views:
    problem = "It holds no cameras."
    for reading in camera_sets(path, scene, splats):
        try:
            return Views(check_cameras(splats, reading.cameras), reading.source)
        except GsstError as error:
            problem = str(error)
    raise GsstError(f"{path}: {problem}")


def _found(splats: Splats, scene: Path) -> Views | None:
    for found in find_cameras(scene, splats):
        try:
            views = Views(check_cameras(splats, found.cameras, strict=True), found.source)
        except GsstError:
            logger.info(f"The cameras in {found.source} do not see this scene, so they are not used.")
        else:
            logger.info(f"Using {len(views.cameras)} cameras from {found.source}.")
            return views
    return None


def _chosen(splats: Splats, settings: ViewpointSettings) -> Views:
    viewpoints = choose_viewpoints(splats, settings)
    up = [round(part, 3) + 0.0 for part in viewpoints.up]
    logger.info(
        f"Chose {len(viewpoints.cameras)} views, with --layout {viewpoints.layout} and "
        f"--up {','.join(f'{part:g}' for part in up)}."
    )
    if not viewpoints.up_is_sure:
        logger.warning("Unsure which way is up. If the views are not upright, give --up, such as y, -y or z.")
    return Views(viewpoints.cameras, chosen={"layout": viewpoints.layout, "up": up})
