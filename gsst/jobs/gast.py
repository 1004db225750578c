"""GAST as a job: from a splat or a capture to the result and its files."""

import logging
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gsst.errors import GsstError
from gsst.gast.coverage import warn_of_bare_parts
from gsst.gast.regions import Masks
from gsst.gast.settings import GastSettings
from gsst.gast.shots import TILE
from gsst.gast.steps import with_steps_for_area
from gsst.gast.stored import upgraded_checkpoint
from gsst.gast.styles import Style
from gsst.gast.stylizer import Stylizer
from gsst.io.cameras import load_cameras
from gsst.io.images.mask_folder import MaskFolder
from gsst.io.splats import find_splat_file, load, split_name
from gsst.jobs.destination import CAMERAS, PICTURE, VIEWS, SceneOutput
from gsst.jobs.reconstruct import ReconstructSpec, kept_reconstruction
from gsst.jobs.result import Context, Result
from gsst.jobs.styles import named, read_depth, read_picture
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.jobs.viewpoints import Views, resolve_views
from gsst.networks.vgg import Vgg16
from gsst.pictures.paint import find_paint
from gsst.pictures.sheets import before_after_sheet, views_sheet
from gsst.reconstruct.captures import is_capture
from gsst.reconstruct.settings import ReconstructSettings
from gsst.run.checkpoint import read_header
from gsst.run.digest import Fingerprint, digest
from gsst.run.driver import drive
from gsst.run.memory import check_host_memory, on_out_of_memory
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats

_STYLE_FIELDS = ("image", "depth", "weight", "region")  # Stored checkpoints hold a digest of just these.

logger = logging.getLogger("gsst")


class Scene(NamedTuple):
    splats: Splats  # on the run's device
    views: Views
    file: Path | None


def run(spec: StylizeSpec, context: Context, output: SceneOutput | None) -> Result:
    splats, views, file = open_scene(spec, context)
    if output:
        place = output.destination
        place.protect(file, views.source)
        if (
            file
            and split_name(file)[0] == split_name(place.output)[0]
            and file.parent.samefile(place.output.parent)
        ):
            raise GsstError(f"{place.output} would share its side files with {file}. Give it another name.")
    return paint(splats, views, spec, context, output)


def open_scene(spec: StylizeSpec, context: Context) -> Scene:
    """A capture's splat is made beside the output, once. Its `cameras` are the photos' poses."""

    def read() -> Scene:
        scene, cameras, file = spec.scene, spec.cameras, None
        if isinstance(scene, Path) and is_capture(scene):
            if isinstance(cameras, Cameras):
                raise GsstError("Give a capture's poses as a path, not as Cameras.")
            check_styles(spec, context)
            capture = ReconstructSpec(scene, spec.capture, spec.destination, cameras)
            file, cameras = kept_reconstruction(capture, context), None
        elif isinstance(scene, Path):
            if (file := find_splat_file(scene) or scene) != scene:
                logger.info(f"Using the splat {file}.")
            if spec.capture != ReconstructSettings(resolution=spec.gast.photo_side):
                logger.warning(f"{file} is already a splat, so the settings for captures do nothing.")
        splats = scene if isinstance(scene, Splats) else load(file or scene)
        with on_out_of_memory(
            f"The scene's {len(splats):,} Gaussians do not fit. Crop it, or change --device."
        ):
            # Autograd cannot use a tensor that was made in inference mode.
            splats = splats.map(lambda tensor: tensor.to(context.device, copy=tensor.is_inference()))
            if isinstance(cameras, Cameras):
                cameras = replace(cameras, viewmats=cameras.viewmats.clone(), Ks=cameras.Ks.clone())
            return Scene(splats, resolve_views(splats, cameras, file, spec.viewpoints), file)

    return context.cache.latest(
        Scene, (spec.scene, spec.cameras, spec.viewpoints, spec.capture, context.device), read
    )


def check_styles(spec: StylizeSpec, context: Context) -> None:
    """Reads each picture and the network, for a job that has long work to do before it needs them."""
    for picture in [spec.palette, *(style.image for style in spec.styles)]:
        if picture is not None:
            read_picture(picture, context.cache)
    context.cache.get(
        Vgg16, context.device, spec.vgg, dtype=torch.float32 if spec.gast.precision == "full" else None
    )
    for style in spec.styles:
        read_depth(style, spec.depth_model, context.device, context.cache)


def expected_bytes(splats: Splats, count: int, cameras: Cameras, settings: GastSettings) -> float:
    """A little below the measured peak of a run on the CPU that splits `splats` into `count`."""
    pixels = max(width * height for width, height in cameras.resized(settings.resolution).sizes)
    modalities = (
        settings.color_features + settings.surface_features + settings.depth_features + settings.edge_features
    )
    if settings.zoom:
        views = 210 * modalities * (TILE * settings.resolution) ** 2
    else:  # with the cache of whole views
        views = 140 * modalities * pixels + min(8e8, 19 * pixels * min(len(cameras), settings.steps))
    steps = 100 * len(splats) + 1100 * (count - len(splats)) + views if settings.steps else 0
    return 3.7e8 + 250 * len(splats) + 3 * splats.sh[:, 1:].nbytes + steps


def paint(
    splats: Splats,
    views: Views,
    spec: StylizeSpec,
    context: Context,
    output: SceneOutput | None,
    **facts: Any,
) -> Result:
    """`facts` go into the record."""
    settings, cameras, cache, checkpoint = spec.gast, views.cameras, context.cache, None
    remedy = f"Lower --resolution (now {settings.resolution}), or use a smaller scene or split budget."
    check_host_memory(context.device, expected_bytes(splats, len(splats), cameras, settings), remedy)
    inputs: dict[str, Any] = {"scene": splats, "cameras": cameras}
    if output and views.chosen and _stopped_on_other_views(output, cameras):
        cameras = load_cameras(output.destination.beside(CAMERAS))
        del inputs["cameras"]
    with on_out_of_memory(remedy):
        if spec.steps_follow_area:
            settings = with_steps_for_area(settings, splats, cameras)
        folders = dict.fromkeys(style.region for style in spec.styles if isinstance(style.region, Path))
        masks: dict[Any, Any] = {folder: Masks(MaskFolder(folder, cameras)) for folder in folders}
        styles, style_facts = [], []
        for style in spec.styles:
            image, alpha = read_picture(style.image, cache)
            depth, region = read_depth(style, spec.depth_model, context.device, cache), style.region
            styles.append(
                Style(image, depth.depth, style.weight, masks.get(region, region), alpha, style.controls)
            )
            style_facts.append(style.facts() | {"depth": depth.source})
        palette = None if spec.palette is None else read_picture(spec.palette, cache)
        colors = find_paint(*palette).colors() if palette else None
        job = Stylizer(
            splats, cameras, styles, settings, palette=colors, vgg=spec.vgg, cache=cache, terms=spec.terms
        )
        count = len(job.splats)
        check_host_memory(context.device, expected_bytes(splats, count, cameras, settings), remedy)
        if output:
            state_bytes = sum(each.nbytes for each in job.state_dict().values()) if job.total_steps else 0
            output.check_holds(splats, state_bytes, count)
            inputs["style"] = [{name: getattr(style, name) for name in _STYLE_FIELDS} for style in styles]
            inputs["palette"] = palette and palette[0]
            checkpoint = output.claim.checkpoint(Fingerprint.of(inputs, asdict(settings)))
            checkpoint.upgrade = partial(upgraded_checkpoint, settings, len(job.regions))
        watcher = output.watching(context.watcher, splats, cameras) if output else context.watcher
        with drive(job, "Stylizing", checkpoint, watcher) as outcome:
            painted = job.splats
            record = context.recorder.record(
                "gast",
                **outcome.facts(),
                scene=named(spec.scene),
                gaussians={"before": len(splats), "after": len(painted)},
                cameras=replace(views, cameras=cameras).facts(),
                styles=style_facts,
                palette=named(spec.palette),
                preset=spec.preset,
                settings=asdict(settings),
                gast=job.facts(),
                **facts,
            )
            if 0 < job.total_steps == job.steps_done:
                warn_of_bare_parts(record["gast"]["share_painted"])
            outcome.result = result = Result(painted, cameras.to("cpu"), record)
            if output:
                pictures = {
                    PICTURE: before_after_sheet(splats, painted, cameras, [each.image for each in styles])
                }
                output.write(
                    result, pictures | ({VIEWS: views_sheet(splats, cameras)} if views.chosen else {})
                )
    return result


def _stopped_on_other_views(output: SceneOutput, chosen: Cameras) -> bool:
    """Another release or machine may choose other views. A stopped run goes on with those that it had."""
    claim = output.claim
    had_chosen = not claim.record.get("finished") and claim.record.get("cameras", {}).get("chosen")
    stored = read_header(claim.files.checkpoint).get("inputs", {}).get("cameras")
    return claim.state == "resumable" and bool(had_chosen) and stored != digest(chosen)
