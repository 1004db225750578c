"""A whole run that needs no data: makes a scene and a painting, and paints the one like the other."""

import logging
from pathlib import Path
from typing import Any

from gsst.demo.painting import demo_painting
from gsst.demo.scene import demo_scene
from gsst.errors import GsstError
from gsst.gast.settings import GastSettings
from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from gsst.io.splats import save
from gsst.jobs.destination import Destination
from gsst.jobs.result import Result
from gsst.jobs.stylize import stylize_file
from gsst.pictures.video import find_ffmpeg
from gsst.run.device import choose_device
from gsst.run.outputs import check_outputs
from gsst.settings import pick
from gsst.viewer.frames import write_tour
from gsst.viewer.settings import RenderSettings

logger = logging.getLogger("gsst")

# A little more than the preview preset. The style's depth is its relief, so that VGG is the only download.
_RECIPE: dict[str, Any] = {"preset": "preview", "steps": 300, "resolution": 756, "style_depth": "relief"}


def run_demo(
    folder: Path, *, device: str = "auto", force: bool = False, resume: bool = False, **settings: Any
) -> Result:
    """The inputs go in `folder`/demo_input, and the results in `folder`."""
    inputs = [folder / "demo_input" / name for name in ("lighthouse.ply", "cameras.json", "painting.png")]
    scene, cameras_file, style = inputs
    output, video = folder / "demo.ply", folder / "demo.mp4"
    recipe = _RECIPE | settings
    seed = GastSettings(**pick(GastSettings, settings)).seed
    Destination(output, force, resume).check([])
    kept = resume and all(path.exists() for path in inputs)
    check_outputs([video] if kept else [video, *inputs], force=force)

    splats, cameras = demo_scene(seed)
    if not kept:
        save(splats, scene)
        save_cameras(cameras, cameras_file)
        save_png(demo_painting(seed), style)
        logger.info(f"Made a scene of {len(splats):,} Gaussians and a painting, in {scene.parent}.")

    result = stylize_file(scene, style, output, device=device, force=force, resume=resume, **recipe)
    try:
        find_ffmpeg()
    except GsstError as error:
        logger.info(f"No video was made. {error}")
        return result
    tour = RenderSettings(frames=90, resolution=recipe["resolution"])
    write_tour(result.splats.to(choose_device(device)), cameras, video, tour, before=splats)
    logger.info(f"Wrote {video}, of before beside after.")
    return result
