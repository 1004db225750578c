"""`gsst demo`, which needs no data: it makes a scene and a painting, and paints the one like the other."""

import logging
from pathlib import Path

from gsst.demo.painting import demo_painting
from gsst.demo.scene import demo_scene
from gsst.errors import GsstError
from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from gsst.io.splats import save
from gsst.jobs import stylize
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.pictures.video import find_ffmpeg
from gsst.run.cache import Cache
from gsst.run.device import choose_device
from gsst.run.outputs import check_outputs
from gsst.settings import Keywords
from gsst.viewer.frames import write_tour
from gsst.viewer.settings import RenderSettings

logger = logging.getLogger("gsst")

# A little more than the preview preset. The style's depth is its relief, so that VGG is the only download.
_RECIPE = {"preset": "preview", "steps": 300, "style_depth": "relief"}
_INPUTS = {"scene": "demo_input/lighthouse.ply", "style": "demo_input/painting.png"}


def demo_spec(given: Keywords) -> StylizeSpec:
    """Its `output` is a folder."""
    folder = Path(given.get("output", "out"))
    paths = {name: folder / path for name, path in (_INPUTS | {"output": "demo.ply"}).items()}
    return StylizeSpec.of({**_RECIPE, **given, **paths})


def run(spec: StylizeSpec) -> None:
    assert spec.destination
    folder, video, rerun = (
        spec.destination.output.parent,
        spec.destination.beside(".mp4"),
        spec.destination.rerun,
    )
    scene, style, views = inputs = [folder / path for path in (*_INPUTS.values(), "demo_input/cameras.json")]
    if is_new := not (rerun.resume and all(path.exists() for path in inputs)):
        stylize.state_of(spec, Cache())
        check_outputs([video, *inputs], force=rerun.force)
    splats, cameras = demo_scene(spec.gast.seed)
    if is_new:
        save(splats, scene)
        save_cameras(cameras, views)
        save_png(demo_painting(spec.gast.seed), style)
        logger.info(f"Made a scene of {len(splats):,} Gaussians and a painting, in {scene.parent}.")

    painted = stylize.run(spec).splats.to(choose_device(spec.device))
    try:
        find_ffmpeg()
        check_outputs([video], force=rerun.force)
    except GsstError as error:
        logger.info(f"No video was made. {error}")
        return
    write_tour(
        painted,
        cameras,
        video,
        RenderSettings(frames=90, resolution=round(1.5 * spec.gast.resolution)),
        splats,
    )
    logger.info(f"Wrote {video}, of before beside after.")
