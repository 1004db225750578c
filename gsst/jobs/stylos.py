"""Stylos as a whole job: from photos or a video to the files that a user keeps, by way of GAST if asked."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from gsst.errors import GsstError
from gsst.gast.settings import GastSettings
from gsst.jobs import gast
from gsst.jobs.destination import PICTURE
from gsst.jobs.request import Request
from gsst.jobs.result import Result
from gsst.jobs.styles import named
from gsst.jobs.viewpoints import Views
from gsst.pictures.sheets import before_after_sheet
from gsst.reconstruct.captures import check_outside
from gsst.run.cache import kept, kept_in
from gsst.run.progress import progress_bar
from gsst.run.record import Recorder
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.settings import names_of, pick
from gsst.stylos.photos import load_photos
from gsst.stylos.settings import StylosSettings

if TYPE_CHECKING:
    from gsst.stylos.model import StylosModel

SETTINGS = names_of(StylosSettings, GastSettings)
# A seed is harmless, as Stylos draws no random numbers.
_ONLY_FOR_GAST = [
    *(name for name in names_of(GastSettings) if name not in ("seed", *names_of(StylosSettings))),
    *("style_depth", "palette", "depth_model", "vgg"),
]

logger = logging.getLogger("gsst")


def checked_settings(request: Request) -> StylosSettings:
    settings = StylosSettings(**pick(StylosSettings, request.settings))
    _refuse_what_would_be_ignored(request, settings)
    if settings.refine:
        gast.gast_settings(request)
    return settings


def run(request: Request) -> Result:
    assert request.scene and request.destination
    recorder, destination, look = Recorder(request.device), request.destination, request.look
    settings = checked_settings(request)
    check_outside(request.scene, destination.output, destination.video)
    request.check_outputs(request.scene, Path(settings.checkpoint))
    if settings.refine:
        look.check()

    styles = look.images()
    original, splats, cameras, model_facts = _predict(request, settings, styles)
    facts: dict[str, Any] = {"settings": asdict(settings), "model": model_facts}
    if settings.refine:
        return gast.paint(splats, Views(cameras), request, recorder, stylos=facts)

    record = recorder.record(
        "stylos",
        scene=named(request.scene),
        gaussians={"after": len(splats)},
        cameras=Views(cameras).facts(),
        styles=[
            {"image": named(source), "weight": weight}
            for source, weight in zip(look.style, look.style_weight, strict=True)
        ],
        **facts,
        **request.facts,
    )
    result = Result(splats.to("cpu"), cameras, record)
    destination.write(result, {PICTURE: before_after_sheet(original, splats, cameras, styles)})
    return result


def _predict(
    request: Request, settings: StylosSettings, styles: list[Tensor]
) -> tuple[Splats, Splats, Cameras, dict[str, Any]]:
    """The scene before and after, its cameras, and the model's config. The model is freed on return."""
    assert request.scene
    reading = (request.scene, settings.resolution, settings.frames, settings.keep_aspect)
    photos = kept_in("photos", reading, lambda: load_photos(*reading))
    # These import transformers, which takes seconds that GAST's runs and bad inputs should not pay.
    from gsst.stylos.checkpoint import load_model
    from gsst.stylos.scene import encode_scene, encode_style

    model = kept(load_model, settings.checkpoint, request.device, settings.precision)
    views, height, width = photos.images.shape[:3]
    logger.info(f"Running Stylos on {views} view{'s' * (views > 1)} of {width}x{height}.")
    with _progress(model):
        scene = kept_in("encoded scene", (model, photos), lambda: encode_scene(model, photos))
        encoded = [kept(encode_style, model, style, max(height, width)) for style in styles]
        splats = scene.stylize(encoded, request.look.style_weight, settings.strength)
    return scene.original, splats, scene.cameras, asdict(model.config)


@contextmanager
def _progress(model: "StylosModel") -> Iterator[None]:
    """On a CPU the pass takes minutes, so it is counted in layers."""
    config = model.config
    style_blocks = getattr(model.style_aggregator, f"{model.style_aggregator.spans[-1]}_blocks")
    stages = [
        *model.aggregator.global_blocks[: config.taps[-1] + 1],
        model.gaussian_param_head,
        model.depth_head,
        *style_blocks[: config.style_taps[-1] + 1],
        model.style_gaussian_param_head,
    ]
    with ExitStack() as stack:
        if model.device.type == "cpu":
            advance = stack.enter_context(progress_bar("Stylos", len(stages)))
            for stage in stages:
                stack.enter_context(stage.register_forward_hook(lambda *_: advance()))
        yield


def _refuse_what_would_be_ignored(request: Request, settings: StylosSettings) -> None:
    if request.cameras is not None:
        raise GsstError("Stylos predicts its own cameras. Leave out --cameras, or use --method gast.")
    if any(region is not None for region in request.look.region):
        raise GsstError("Stylos paints the whole scene. For --region, run --method gast on a splat.")
    if settings.refine:
        return
    given = [name for name in _ONLY_FOR_GAST if request.settings.get(name) is not None]
    given += ["preset"] * (request.preset != "standard") + ["view"] * bool(request.settings.get("view"))
    if given:
        raise GsstError(f"--{given[0].replace('_', '-')} is for GAST. Leave it out, or add --refine.")
