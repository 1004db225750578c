"""Stylos as a job: from photos or a video to the result and its files, by way of GAST if asked."""

import logging
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from gsst.jobs import gast
from gsst.jobs.destination import PICTURE, SceneOutput
from gsst.jobs.result import Context, Result
from gsst.jobs.styles import named, read_picture
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.jobs.viewpoints import Views
from gsst.pictures.paint import find_paint
from gsst.pictures.sheets import before_after_sheet
from gsst.run.cache import Cache
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.stylos.photos import Photos, load_photos


def read_photos(spec: StylizeSpec, cache: Cache) -> Photos:
    assert spec.stylos and isinstance(spec.scene, Path)
    reading = (spec.scene, spec.stylos.resolution, spec.stylos.frames, spec.stylos.keep_aspect)
    return cache.latest(Photos, reading, lambda: load_photos(*reading))


def run(spec: StylizeSpec, context: Context, output: SceneOutput | None) -> Result:
    assert spec.stylos and output
    cache = context.cache
    if spec.stylos.refine:
        gast.check_styles(spec, context)
    styles = [cache.get(find_paint, *read_picture(style.image, cache)).image for style in spec.styles]
    original, splats, cameras, config = _predict(spec, context, styles)
    facts = {"settings": asdict(spec.stylos), "model": config}
    if spec.stylos.refine:
        return gast.paint(splats, Views(cameras), spec, context, output, stylos=facts)
    facts |= {"gaussians": {"after": len(splats)}, "cameras": Views(cameras).facts()}
    used = [{"image": named(style.image), "weight": style.weight} for style in spec.styles]
    record = context.recorder.record("stylos", finished=True, scene=named(spec.scene), styles=used, **facts)
    result = Result(splats, cameras, record)
    output.write(result, {PICTURE: before_after_sheet(original, splats, cameras, styles)})
    return result


def _predict(
    spec: StylizeSpec, context: Context, styles: list[Tensor]
) -> tuple[Splats, Splats, Cameras, dict]:
    """Before, after, their cameras, and the model's config. Only a shared cache keeps the model."""
    settings = spec.stylos
    assert settings
    photos, cache = read_photos(spec, context.cache), context.cache if context.shares_cache else Cache()
    # These import transformers, which takes seconds that GAST's runs and bad inputs should not pay.
    from gsst.stylos.checkpoint import load_model
    from gsst.stylos.scene import counted_in_layers, encode_scene, encode_style

    model = cache.get(load_model, settings.checkpoint, context.device, settings.precision)
    views, height, width = photos.images.shape[:3]
    logging.getLogger("gsst").info(f"Running Stylos on {views} view{'s' * (views > 1)} of {width}x{height}.")
    with counted_in_layers(model):
        scene = cache.latest("encoded scene", (model, photos), lambda: encode_scene(model, photos))
        encoded = [cache.get(encode_style, model, style, max(height, width)) for style in styles]
        splats = scene.stylize(encoded, [style.weight for style in spec.styles], settings.strength)
    return scene.original, splats, scene.cameras, asdict(model.config)
