"""`gsst reconstruct`, which is also the first half of stylizing a capture."""

import logging
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from gsst.jobs.destination import PICTURE, Destination, SceneOutput, produce
from gsst.jobs.result import Context, Result
from gsst.reconstruct.captures import Posed, open_capture, split_views
from gsst.reconstruct.panoramas import split_panoramas
from gsst.reconstruct.photos import PhotoStore
from gsst.reconstruct.scores import comparison_sheet, score
from gsst.reconstruct.settings import ReconstructSettings
from gsst.reconstruct.start import starting_splats
from gsst.reconstruct.trainer import Reconstructor, gaussian_budget
from gsst.run.device import plain_modes
from gsst.run.digest import Fingerprint, digest
from gsst.run.driver import Watcher, drive
from gsst.run.memory import check_host_memory, on_out_of_memory
from gsst.run.outputs import check_outside
from gsst.scene.world import World
from gsst.settings import Keywords, fill, names_of, refuse_unknown


@dataclass(frozen=True)
class ReconstructSpec:
    capture: Path
    settings: ReconstructSettings
    destination: Destination | None  # None writes nothing.
    cameras: str | Path | None = None  # the photos' poses
    device: str | torch.device = "auto"

    @staticmethod
    def of(given: Keywords) -> "ReconstructSpec":
        refuse_unknown(given, names_of(ReconstructSpec, Destination))
        return fill(ReconstructSpec, given, destination=Destination.of(given))


def reconstruct_capture(capture: str | Path, output: str | Path | None = None, **settings: Any) -> Result:
    """A splat from a capture, given on the CPU. `settings` are named like the flags of `gsst reconstruct`.

    With `output`, it also writes that command's files and checkpoints.
    """
    return run(ReconstructSpec.of(dict(settings, capture=capture, output=output)))


@plain_modes()
def run(spec: ReconstructSpec, watcher: Watcher | None = None) -> Result:
    context = Context(spec.device, None, watcher)
    if place := spec.destination:
        check_outside(spec.capture, place.output, place.video)
        posed = cache(partial(_open, spec, place))
        result = produce(
            place,
            context,
            [spec.capture],
            lambda: _fingerprint(spec, posed()),
            lambda out: _fit(spec, posed(), context, out),
        )
    else:
        with tempfile.TemporaryDirectory() as scratch:
            result = _fit(
                spec, open_capture(spec.capture, spec.cameras, spec.settings, Path(scratch)), context, None
            )
    return replace(result, splats=result.splats.to("cpu"))


def kept_reconstruction(spec: ReconstructSpec, context: Context) -> Path:
    """The capture's splat, beside the output of a larger job. Its name holds its inputs' digest."""
    assert spec.destination
    final, posed = spec.destination, _open(spec, spec.destination)
    key = digest([posed.fingerprint, _shaping(spec.settings)])
    output = final.output.with_name(f"{spec.capture.resolve().stem}-unstylized-{key[:8]}.ply")
    place = Destination(output, replace(final.rerun, resume=True), view=final.view, port=final.port)
    make = partial(_fit, spec, posed, Context(context.device, None, context.watcher), prefix="--reconstruct-")
    produce(place, context, posed.sources, lambda: _fingerprint(spec, posed), make, vouch=bool, is_stage=True)
    return output


def _open(spec: ReconstructSpec, place: Destination) -> Posed:
    posed = open_capture(spec.capture, spec.cameras, spec.settings, place.output.parent)
    place.protect(*posed.sources)
    return posed


def _shaping(settings: ReconstructSettings) -> dict[str, Any]:
    """The settings that change the result, given the photos and their masks."""
    return {
        name: value
        for name, value in asdict(settings).items()
        if name not in ("cache_megabytes", "frames", "masks")
    }


def _fingerprint(spec: ReconstructSpec, posed: Posed) -> Fingerprint:
    return Fingerprint.of(
        {"capture": posed.fingerprint}, {"method": "reconstruct", **_shaping(spec.settings)}
    )


def _fit(
    spec: ReconstructSpec, posed: Posed, context: Context, output: SceneOutput | None, prefix: str = "--"
) -> Result:
    """`prefix` is how the command's flags for the settings begin."""
    settings, (capture, origins) = spec.settings, split_panoramas(posed.capture)
    trained, held_out = split_views(origins, settings.holdout)
    photos = PhotoStore(capture, settings.resolution, settings.cache_megabytes << 20)
    cameras = photos.cameras[trained]
    budget = gaussian_budget(settings, cameras.sizes)
    scene_bytes = 4 * budget * (11 + 3 * (settings.sh_degree + 1) ** 2)
    remedy = f"Lower {prefix}gaussians (now {budget}) or {prefix}resolution (now {settings.resolution})."
    # A little below measured peaks. A parameter has a gradient and two moments, which growth copies.
    pixels = max(width * height for width, height in cameras.sizes)
    check_host_memory(context.device, 3.2e8 + 5.5 * scene_bytes + 300 * budget + 130 * pixels, remedy)
    with on_out_of_memory(remedy):
        start = starting_splats(capture, photos, trained, budget // 3).to(context.device)
        job = Reconstructor(photos, trained, start, settings, origins)
        if output:
            output.check_holds(job.splats, 3 * scene_bytes, budget)
        watcher = output.watching(context.watcher, start, cameras) if output else context.watcher
        checkpoint = output.claim.checkpoint() if output else None
        with drive(job, "Reconstructing", checkpoint, watcher, job.cost) as outcome:
            splats = replace(job.splats, world=World(offset=capture.offset))
            if scores := held_out and score(splats, photos, held_out, job.near):
                logging.getLogger("gsst").info(
                    f"Held-out photos: PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f}."
                )
            record = context.recorder.record(
                "reconstruct",
                **outcome.facts(),
                capture=str(spec.capture),
                **posed.facts(),
                gaussians=len(splats),
                holdout=scores or None,
                settings=asdict(settings),
                reconstruct=job.facts(),
            )
            outcome.result = Result(splats.to("cpu"), cameras, record)
            result = Result(splats, cameras, record)
            if output:
                output.write(
                    result, {PICTURE: comparison_sheet(splats, photos, held_out or trained, job.near)}
                )
    return result
