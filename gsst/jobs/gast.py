"""GAST as a whole job: from a splat file or a capture to the files that a user keeps."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from gsst.errors import GsstError
from gsst.gast.settings import PRESETS, REGION_CONTROLS, GastSettings
from gsst.gast.shots import TILE
from gsst.gast.stored import upgraded_checkpoint
from gsst.gast.stylizer import Stylizer
from gsst.io.splats import find_splat_file, load
from gsst.jobs.destination import PICTURE, VIEWS
from gsst.jobs.reconstruct import kept_reconstruction
from gsst.jobs.request import Request
from gsst.jobs.result import Result
from gsst.jobs.styles import named
from gsst.jobs.viewpoints import Views, resolve_views
from gsst.pictures.paint import find_paint
from gsst.pictures.sheets import before_after_sheet, views_sheet
from gsst.reconstruct.captures import check_outside, is_capture
from gsst.reconstruct.settings import CAPTURE_SETTINGS, ReconstructSettings
from gsst.run.driver import drive
from gsst.run.memory import check_host_memory, on_out_of_memory
from gsst.run.record import Recorder
from gsst.scene.cameras import Cameras
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import names_of, pick

PAINT_SETTINGS = names_of(GastSettings, ViewpointSettings)
SETTINGS = [*PAINT_SETTINGS, *CAPTURE_SETTINGS]
_STYLE_FIELDS = ("image", "depth", "weight", "region")  # Stored checkpoints hold a digest of just these.

logger = logging.getLogger("gsst")


def gast_settings(request: Request) -> GastSettings:
    preset = request.preset
    if not isinstance(preset, GastSettings):
        if preset not in PRESETS:
            raise GsstError(f"Unknown preset {preset!r}. Use one of {', '.join(PRESETS)}.")
        preset = PRESETS[preset]
    regional = _regional(request)
    shared = {name: value for name, value in request.settings.items() if name not in regional}
    settings = replace(preset, **pick(GastSettings, shared))
    for own in request.look.controls(regional):
        replace(settings, **own)  # type: ignore[arg-type]  # It checks the values.
    return settings


def _regional(request: Request) -> dict[str, Any]:
    """The controls that are given for each region."""
    given = {name: request.settings.get(name) for name in REGION_CONTROLS}
    return {name: values for name, values in given.items() if isinstance(values, list | tuple)}


def run(request: Request, splats: Splats | None = None) -> Result:
    """Paints `splats`, or else the scene at `request.scene`."""
    recorder = Recorder(request.device)
    gast_settings(request)
    viewpoints = ViewpointSettings(**pick(ViewpointSettings, request.settings))
    file, cameras = None, request.cameras
    if splats is None:
        assert request.scene and request.destination
        file, cameras = scene_file(request), None if is_capture(request.scene) else cameras
        request.check_outputs(file)
        request.destination.check_named_apart(file)
        splats = load(file)
    with on_out_of_memory(f"The scene's {len(splats):,} Gaussians do not fit. Crop it, or change --device."):
        home, splats = splats.device, splats.to(request.device)
        views = resolve_views(splats, cameras, file, viewpoints)
    request.check_outputs(file, views.source)
    result = paint(splats, views, request, recorder)
    return replace(result, splats=result.splats.to(home))


def scene_file(request: Request) -> Path:
    """The splat to paint. A capture's is made beside the output, once."""
    assert request.scene
    if is_capture(request.scene):
        return _reconstructed(request, gast_settings(request))
    return _splat_file(request.scene, request)


def _splat_file(scene: Path, request: Request) -> Path:
    file = find_splat_file(scene) or scene
    if file != scene:
        logger.info(f"Using the splat {file}.")
    if CAPTURE_SETTINGS.keys() & request.settings.keys():
        logger.warning(f"{file} is already a splat, so --frames and --reconstruct-... do nothing.")
    return file


def _reconstructed(request: Request, settings: GastSettings) -> Path:
    """The splat of a scene that is a capture. Its `cameras` are the photos' poses."""
    scene, destination, poses = request.scene, request.destination, request.cameras
    assert scene and destination
    if isinstance(poses, Cameras):
        raise GsstError("Give a capture's poses as a path, not as Cameras.")
    given = {
        CAPTURE_SETTINGS[name]: value for name, value in request.settings.items() if name in CAPTURE_SETTINGS
    }
    capture_settings = ReconstructSettings(**{"resolution": settings.photo_side, **given})
    check_outside(scene, destination.output, destination.video)
    request.check_outputs(scene)
    request.look.check()
    return kept_reconstruction(scene, poses, capture_settings, destination, request.device)


def _least_bytes(splats: Splats, cameras: Cameras, settings: GastSettings) -> float:
    """Below what a run takes: the scene with its anchor and result, and each modality's feature maps."""
    pixels = max(width * height for width, height in cameras.resized(settings.resolution).sizes)
    if settings.zoom:
        pixels = round(TILE * settings.resolution) ** 2
    modalities = settings.color_features + settings.depth_features + settings.edge_features
    scene = sum(tensor.nbytes for tensor in splats.tensors().values())
    return 3 * scene + 120 * modalities * pixels * (settings.steps > 0)


def paint(splats: Splats, views: Views, request: Request, recorder: Recorder, **facts: Any) -> Result:
    """Runs GAST and writes the outputs, which the caller has checked. `facts` go into the record."""
    settings, look, destination = gast_settings(request), request.look, request.destination
    remedy = f"Lower --resolution (now {settings.resolution}) or --split-budget, or use a smaller scene."
    if request.device.type == "cpu":
        check_host_memory(_least_bytes(splats, views.cameras, settings), remedy)
    with on_out_of_memory(remedy):
        if destination:
            destination.check_holds(splats)
        splats, cameras = splats.to(request.device), views.cameras
        styles, style_facts = look.gast_styles(cameras, look.controls(_regional(request)), request.device)
        palette = look.palette_picture()
        colors = find_paint(*palette).colors() if palette else None
        job = Stylizer(splats, cameras, styles, settings, palette=colors, vgg=look.vgg)
        inputs = {
            "scene": splats,
            "cameras": cameras,
            "style": [{name: getattr(style, name) for name in _STYLE_FIELDS} for style in styles],
            "style's transparency": [style.alpha for style in styles],
            "control of a region": [style.controls for style in styles],
            "palette": palette[0] if palette else None,
        }
        checkpoint = None
        if destination:
            checkpoint = destination.checkpoint(inputs, asdict(settings))
            checkpoint.upgrade = partial(upgraded_checkpoint, settings, len(job.regions))
        watching = destination.watching(job, splats, cameras) if destination else nullcontext()
        with watching as watch, drive(job, "Stylizing", checkpoint, watch) as outcome:
            painted = job.splats
            record = recorder.record(
                "gast",
                **outcome.facts(),
                scene=named(request.scene or splats),
                gaussians={"before": len(splats), "after": len(painted)},
                cameras=views.facts(),
                styles=style_facts,
                palette=named(look.palette),
                preset=request.preset if isinstance(request.preset, str) else None,
                settings=asdict(settings),
                gast=job.facts(),
                **facts,
                **request.facts,
            )
            outcome.result = result = Result(painted, cameras.to("cpu"), record)
            if destination:
                shown = [style.image for style in styles]
                pictures = {PICTURE: before_after_sheet(splats, painted, cameras, shown)}
                if views.chosen:
                    pictures[VIEWS] = views_sheet(splats, cameras)
                destination.write(result, pictures)
    return result
