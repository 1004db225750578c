"""Reconstruction as a whole job: `gsst reconstruct`, and the first half of stylizing a capture."""

import logging
import tempfile
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from gsst.errors import GsstError
from gsst.jobs.destination import CHECKPOINT, PICTURE, RECORD, Destination
from gsst.jobs.result import Result
from gsst.reconstruct.captures import Posed, check_outside, open_capture
from gsst.reconstruct.panoramas import split_panoramas
from gsst.reconstruct.photos import Photos
from gsst.reconstruct.scores import comparison_sheet, score
from gsst.reconstruct.settings import FEWEST_PHOTOS, ReconstructSettings
from gsst.reconstruct.start import starting_splats
from gsst.reconstruct.trainer import Reconstructor, gaussian_budget
from gsst.run.device import choose_device
from gsst.run.digest import digest
from gsst.run.driver import drive
from gsst.run.memory import check_host_memory, on_out_of_memory
from gsst.run.record import Recorder, read_record
from gsst.scene.world import World
from gsst.settings import names_of, pick, refuse_unknown

logger = logging.getLogger("gsst")


def reconstruct_capture(
    capture: str | Path,
    output: str | Path | None = None,
    *,
    cameras: str | Path | None = None,
    device: str | torch.device = "auto",
    **settings: Any,
) -> Result:
    """A splat from a capture, on the CPU. `settings` are named like the flags of `gsst reconstruct`.

    With `output`, it also writes that command's files and checkpoints.
    """
    refuse_unknown(settings, [*names_of(ReconstructSettings, Destination), "cameras", "device"])
    path, chosen = Path(capture), ReconstructSettings(**pick(ReconstructSettings, settings))
    recorder = Recorder(choose_device(device))
    if output is None:
        for name in pick(Destination, settings):
            raise GsstError(f"{name} needs an output.")
        with tempfile.TemporaryDirectory() as scratch:
            return _fit(path, open_capture(path, cameras, chosen, Path(scratch)), chosen, None, recorder)
    destination = Destination(Path(output), **pick(Destination, settings))
    check_outside(path, destination.output, destination.video)
    destination.check([path])
    posed = open_capture(path, cameras, chosen, destination.output.parent)
    destination.check([path, posed.capture.source, *posed.capture.photos, *posed.capture.masks])
    return _fit(path, posed, chosen, destination, recorder)


def kept_reconstruction(
    path: Path,
    cameras: str | Path | None,
    settings: ReconstructSettings,
    final: Destination,
    device: torch.device,
) -> Path:
    """The capture's splat, beside the final output. Its name holds its inputs' digest: it is made once."""
    recorder = Recorder(device)
    posed = open_capture(path, cameras, settings, final.output.parent)
    final.check([path, posed.capture.source, *posed.capture.photos, *posed.capture.masks])
    key = digest([posed.fingerprint, _shaping(settings)])
    output = final.output.with_name(f"{path.resolve().stem}-unstylized-{key[:8]}.ply")
    kept = replace(final, output=output, video=None, force=True, resume=False, compatible=False)
    if output.exists() and (read_record(kept.beside(RECORD)) or {}).get("finished"):
        logger.info(f"Using the splat reconstructed earlier, {output}.")
    else:
        kept = replace(kept, resume=kept.beside(CHECKPOINT).exists())
        _fit(path, posed, settings, kept, recorder, linger=False)
    return output


def _shaping(settings: ReconstructSettings) -> dict[str, Any]:
    """The settings that change the result, given the photos and their masks."""
    return {
        name: value
        for name, value in asdict(settings).items()
        if name not in ("cache_megabytes", "frames", "masks")
    }


def _split_views(origins: list[int], holdout: int) -> tuple[list[int], list[int]]:
    """`origins` has the photo of each view. A panorama's faces are all trained on, or all held out."""
    held = set(range(0, max(origins) + 1, holdout)) if holdout else set()
    if (left := len(set(origins) - held)) < FEWEST_PHOTOS:
        raise GsstError(
            f"--holdout {holdout} leaves {left} of {left + len(held)} photos to train on. Leave it out."
        )
    trained = [view for view, photo in enumerate(origins) if photo not in held]
    return trained, [view for view, photo in enumerate(origins) if photo in held]


def _fit(
    path: Path,
    posed: Posed,
    settings: ReconstructSettings,
    destination: Destination | None,
    recorder: Recorder,
    *,
    linger: bool = True,
) -> Result:
    capture, origins = split_panoramas(posed.capture)
    trained, held_out = _split_views(origins, settings.holdout)
    photos = Photos(capture, settings.resolution, settings.cache_megabytes << 20)
    cameras = photos.cameras[trained]
    budget = gaussian_budget(settings, cameras.sizes)
    prefix = "--" if linger else "--reconstruct-"
    remedy = f"Lower {prefix}gaussians (now {budget}) or {prefix}resolution (now {settings.resolution})."
    if recorder.device.type == "cpu":
        # Each parameter has a gradient and two moments; each pixel a render, a gradient and a blend's state.
        parameters = budget * (11 + 3 * (settings.sh_degree + 1) ** 2)
        check_host_memory(
            16 * parameters + 50 * max(width * height for width, height in cameras.sizes), remedy
        )
    with on_out_of_memory(remedy):
        start = starting_splats(capture, photos, trained, budget // 3).to(recorder.device)
        job = Reconstructor(photos, trained, start, settings, origins)
        if destination:
            destination.check_holds(start)
        inputs = {"capture": posed.fingerprint}
        checkpoint = destination.checkpoint(inputs, _shaping(settings)) if destination else None
        watching = destination.watching(job, start, cameras, linger=linger) if destination else nullcontext()

        with watching as watch, drive(job, "Reconstructing", checkpoint, watch, job.cost) as outcome:
            splats, count = replace(job.splats, world=World(offset=capture.offset)), len(posed.capture.photos)
            scores = score(splats, photos, held_out, job.near) if held_out else None
            if scores:
                logger.info(f"Held-out photos: PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f}.")
            record = recorder.record(
                "reconstruct",
                **outcome.facts(),
                capture=str(path),
                photos={"given": count + len(posed.unregistered), "posed": count},
                unregistered=posed.unregistered,
                masks=sum(map(bool, posed.capture.masks)),
                offset=capture.offset and list(capture.offset),
                gaussians=len(splats),
                holdout=scores or None,
                settings=asdict(settings),
                reconstruct=job.facts(),
            )
            outcome.result = result = Result(splats.to("cpu"), cameras, record)
            if destination:
                sheet = comparison_sheet(splats, photos, held_out or trained, job.near)
                destination.write(replace(result, splats=splats), {PICTURE: sheet})
    return result
