"""The Stylos paper's two ablations: the span of the style blocks, and what the style loss is taken over."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch

from gsst.errors import GsstError
from gsst.io.files import Paths, as_paths
from gsst.io.images.photos import find_pictures
from gsst.jobs.batch import PATIENCE, stylize_batch
from gsst.jobs.train import train
from gsst.metrics.scores import ReconstructionScores
from gsst.metrics.sequence import SHORTEST_SIDE, SequenceEvaluator, frame_of
from gsst.metrics.tables import write_csv
from gsst.networks.lpips import lpips_if_available
from gsst.ops.ssim import ssim
from gsst.run.outputs import check_outputs
from gsst.run.ranks import join_ranks
from gsst.settings import check_value, names_of
from gsst.stylos.photos import Photos, load_photos
from gsst.stylos.training.settings import GROUPS, NEW_STARTS, TrainSettings

BLOCKS = ("frame", "global", "hybrid")
LOSSES = ("image", "scene", "voxel")
TABLE = "ablation.csv"

Which = Literal["both", "blocks", "losses"]

logger = logging.getLogger("gsst")


def ablate(
    stage1: Mapping[str, Any],
    stage2: Mapping[str, Any],
    scenes: Paths,
    styles: Paths,
    output: str | Path,
    *,
    which: Which = "both",
    frames: int = 16,
    lpips: bool = True,
    force: bool = False,
    device: str | torch.device = "auto",
    **networks: str | Path,
) -> list[dict[str, Any]]:
    """Trains each unfinished variant, scores it on `scenes` and `styles`, and gives the table's rows.

    `stage1` and `stage2` are keywords of `gsst.train`. `networks` are `raft` and `artscore`.
    """
    check_value("which", which, Which)
    folder, scenes, styles = Path(output), as_paths(scenes), find_pictures(as_paths(styles))
    again = {"resume": not force, "force": force}
    first = _training(stage1, stage=1, **again)
    settings = _checked(first)
    blocks = BLOCKS if which != "losses" else (settings.model.style_blocks,)
    losses = LOSSES if which != "blocks" else ()
    second = _training(stage2, stage=2, start=folder / f"blocks-{settings.model.style_blocks}", **again)
    resolution, vgg = settings.data.resolution, settings.networks.vgg
    if resolution < SHORTEST_SIDE:
        raise GsstError(f"Views of {resolution} pixels are too small to score. Raise stage 1's resolution.")
    if losses:
        _checked(second)
        if not find_pictures(as_paths(second.get("styles", ()))):
            raise GsstError("Stage 2 needs styles to train on. Give them in its config, or with --styles.")

    rows = []
    with join_ranks(device, PATIENCE) as ranks:
        # All that scoring needs is tried before days of training.
        photos = [load_photos(scene, resolution, frames) for scene in scenes] if ranks.leads else []
        SequenceEvaluator(ranks.device, lpips=False, **networks)
        ranks.by_leader(lambda: check_outputs([folder / TABLE], force=force or any(folder.glob("blocks-*"))))
        for variant in blocks:
            model = folder / f"blocks-{variant}"
            logger.info(f"Stage 1 with {variant} blocks.")
            train(**_training(first, style_blocks=variant, output=model, device=ranks.device))
            found = ranks.by_leader(partial(_reconstruction, model, photos, ranks.device, lpips, vgg))
            rows.append({"ablation": "blocks", "variant": variant, **asdict(found)})
        for variant in losses:
            model = folder / f"loss-{variant}"
            logger.info(f"Stage 2 with the {variant} loss.")
            train(**_training(second, style_loss=variant, output=model, device=ranks.device))
            options: dict[str, Any] = {
                "resolution": resolution,
                "frames": frames,
                "score_lpips": lpips,
                "vgg": vgg,
            }
            options |= {
                "method": "stylos",
                "checkpoint": model,
                "force": force,
                "device": ranks.device,
                **networks,
            }
            result = stylize_batch(scenes, styles, folder / f"loss-{variant}-results", **options)
            if result.failed:  # Means over other pairs could not be compared.
                raise GsstError(f"{len(result.failed)} pairs failed. {result.failed[0]['error']}")
            scores = {name: value for name, value in result.means.items() if name != "seconds"}
            rows.append({"ablation": "loss", "variant": variant, **scores})
        ranks.by_leader(lambda: write_csv(rows, folder / TABLE))
        logger.info(f"Wrote {folder / TABLE}.")
    return rows


def _training(config: Mapping[str, Any], **fixed: Any) -> dict[str, Any]:
    if "stage" in fixed and config.get("stage", fixed["stage"]) != fixed["stage"]:
        raise GsstError(
            f"The config for stage {fixed['stage']} says stage = {config['stage']}. Swap the two."
        )
    return {**config, **fixed}


def _checked(config: Mapping[str, Any]) -> TrainSettings:
    if not config.get("data"):
        raise GsstError(f"Stage {config['stage']} has no data. Give it in its config, or with --data.")
    settings = TrainSettings.of(**{name: config[name] for name in names_of(*GROUPS) if name in config})
    if settings.run.stage == 1 and settings.run.start not in NEW_STARTS:
        raise GsstError("An ablation builds its own models. Set stage 1's start to vggt or scratch.")
    return settings


@torch.no_grad()
def _reconstruction(
    checkpoint: Path, scenes: Sequence[Photos], device: torch.device, lpips: bool, vgg: str | None
) -> ReconstructionScores:
    """How well each scene's views are rendered with the first of them as the style."""
    from gsst.stylos.checkpoint import load_model
    from gsst.stylos.scene import encode_scene

    model, distance = load_model(checkpoint, device), lpips_if_available(device, vgg) if lpips else None
    values = defaultdict(list)
    for photos in scenes:
        scene = encode_scene(model, photos)
        splats = scene.stylize(photos.images[0])
        for view, photo in enumerate(photos.images.to(device) / 255):
            image = frame_of(splats, scene.cameras[view]) / 255
            values["psnr"].append(-10 * float((image - photo).square().mean().clamp(min=1e-10).log10()))
            values["ssim"].append(float(ssim(image, photo)))
            if distance:
                values["lpips"].append(float(distance(image, photo)))
    return ReconstructionScores(**{name: fmean(found) for name, found in values.items()})
