"""`gsst stylize`."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from gsst.errors import GsstError
from gsst.gast.settings import GastSettings
from gsst.io.images import Picture
from gsst.jobs import gast, stylos
from gsst.jobs.destination import produce
from gsst.jobs.outputs import State, Vouch, claimed
from gsst.jobs.result import Context, Result
from gsst.jobs.styles import read_picture
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.networks.hub import model_digest
from gsst.reconstruct.captures import is_capture
from gsst.run.cache import Cache
from gsst.run.device import plain_modes
from gsst.run.digest import Fingerprint, digest
from gsst.run.driver import Watcher
from gsst.run.outputs import check_outside
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats


def stylize(
    splats: Splats,
    style: Picture | list[Picture],
    cameras: Cameras | str | Path | None = None,
    preset: str | GastSettings = "standard",
    **settings: Any,
) -> Result:
    """Paints a scene in memory with GAST. The result is on the device of `splats`, which are not changed.

    `style` is a path, a PIL image, an [H, W, 3] array or tensor, or a list of those. Without `cameras`,
    viewpoints are chosen from the scene. `settings` are named like the flags of `gsst-stylize`, and `terms`
    adds losses of your own. Ctrl-C raises `gsst.Stopped`, whose `result` is the result so far.
    """
    if not isinstance(splats, Splats):
        raise GsstError(
            f"gsst.stylize takes Splats, not {type(splats).__name__}. Read a file with gsst.load."
        )
    return run(StylizeSpec.of(dict(settings, scene=splats, style=style, cameras=cameras, preset=preset)))


def stylize_file(
    scene: str | Path, style: Picture | list[Picture], output: str | Path | None = None, **settings: Any
) -> Result:
    """All that `gsst-stylize` does, with its flags as keywords: output files, checkpoints and captures."""
    return run(StylizeSpec.of(dict(settings, scene=scene, style=style, output=output)))


@plain_modes()
def run(spec: StylizeSpec, cache: Cache | None = None, watcher: Watcher | None = None) -> Result:
    """Any thread may call it. Jobs that are given one `cache` share their networks, scene and styles."""
    context, make = Context(spec.device, cache, watcher), stylos.run if spec.stylos else gast.run
    if isinstance(spec.scene, Path) and not spec.scene.exists():
        raise GsstError(f"The scene {spec.scene} does not exist.")
    if not (place := spec.destination):
        result = make(spec, context, None)
    else:
        if isinstance(spec.scene, Path) and (spec.stylos or is_capture(spec.scene)):
            check_outside(spec.scene, place.output, place.video)
        fingerprint = partial(fingerprint_of, spec, context)
        result = produce(place, context, spec.paths(), fingerprint, partial(make, spec, context))
    return replace(
        result, splats=result.splats.to(spec.scene.device if isinstance(spec.scene, Splats) else "cpu")
    )


def state_of(spec: StylizeSpec, cache: Cache, vouch: Vouch | None = None) -> State:
    """What `run` would find at the output now. It raises a conflict."""
    assert spec.destination
    files, fingerprint = spec.destination.files, partial(fingerprint_of, spec, Context(spec.device, cache))
    with claimed(files, spec.destination.rerun, spec.paths(), fingerprint, vouch) as claim:
        return claim.state


def fingerprint_of(spec: StylizeSpec, context: Context) -> Fingerprint:
    """Of contents, so inputs may move. What gsst derives, such as chosen views, counts by its settings."""
    cache, settings = context.cache, {"method": "stylos" if spec.stylos else "gast"} | asdict(spec.gast)

    def contents(source: Any) -> Any:
        if isinstance(source, Path):
            return cache.get(digest, source) if source.is_file() else source.is_dir() and digest(source)
        return source

    def picture(source: Picture | None) -> Any:
        return contents(source) if source is None or isinstance(source, Path) else read_picture(source, cache)

    inputs: dict[str, Any] = {
        "style": [(picture(style.image), contents(style.depth), style.weight) for style in spec.styles],
        "region or its controls": [(contents(style.region), style.controls) for style in spec.styles],
        "palette": picture(spec.palette),
        "networks": [cache.get(model_digest, model) for model in (spec.vgg, spec.depth_model)],
        "added terms": sorted(spec.terms or ()),
    }
    settings["steps_follow_area"] = spec.steps_follow_area
    if spec.stylos:
        inputs |= {
            "scene": stylos.read_photos(spec, cache),
            "model": cache.get(model_digest, spec.stylos.checkpoint),
        }
        settings = settings if spec.stylos.refine else {"method": "stylos"}
        settings |= {name: value for name, value in asdict(spec.stylos).items() if name != "checkpoint"}
    else:
        splats, views, _ = gast.open_scene(spec, context)
        inputs["scene"] = cache.latest("scene's digest", splats, lambda: splats_digest(splats))
        inputs["cameras"] = spec.viewpoints if views.chosen else views.cameras
    return Fingerprint.of(inputs, settings | {"compatible": spec.destination and spec.destination.compatible})


def splats_digest(splats: Splats) -> str:
    """With what travels from a file to the result."""
    return digest([splats, splats.world, dict(splats.extras)])
