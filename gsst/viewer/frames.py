"""Finished frames of one scene, or of before beside after, in colour and depth."""

from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image

from gsst.pictures.depth import color_depth, depth_limits
from gsst.pictures.sheets import contact_sheet, to_image
from gsst.pictures.video import write_video
from gsst.run.progress import progress_bar
from gsst.scene.cameras import Cameras
from gsst.scene.paths import camera_path
from gsst.scene.render import render
from gsst.scene.sampling import spread_indices
from gsst.scene.sky import without_sky
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range
from gsst.viewer.settings import RenderSettings, parse_color

_DEFAULTS = RenderSettings()


@torch.no_grad()
def draw_frames(
    splats: Splats, views: Cameras, settings: RenderSettings = _DEFAULTS, before: Splats | None = None
) -> Iterator[Image.Image]:
    """A frame for each view, made when it is asked for. All share one scale of depth colours."""
    scenes = [splats] if before is None else [before.to(splats.device), splats]
    names = [""] if before is None else ["before", "after"]
    near, limits = depth_range(scenes[0], views).near, None
    if settings.show != "color":
        probes = views[spread_indices(len(views), 8)].resized(160)
        subject = without_sky(scenes[0])
        limits = depth_limits(render(subject, probes[view], near=near) for view in range(len(probes)))
    background = torch.tensor(parse_color(settings.background), device=splats.device)

    with progress_bar("Rendering", len(views)) as advance:
        for view in range(len(views)):
            renderings = [render(scene, views[view], background=background, near=near) for scene in scenes]
            colors = [each.color[0] for each in renderings if settings.show != "depth"]
            depths = [color_depth(each, limits)[0] for each in renderings if settings.show != "color"]
            pictures = colors + depths
            if len(pictures) == 1:
                yield to_image(pictures[0])
            else:
                yield contact_sheet(pictures, names * (len(pictures) // len(names)), columns=2)
            advance()


def write_tour(
    splats: Splats,
    cameras: Cameras,
    path: Path,
    settings: RenderSettings = _DEFAULTS,
    before: Splats | None = None,
) -> None:
    """An MP4 along a path that stays where the cameras have been."""
    views = camera_path(
        splats if before is None else before, cameras, settings.path or "auto", settings.frames
    )
    write_video(path, draw_frames(splats, views.resized(settings.resolution), settings, before), settings.fps)
