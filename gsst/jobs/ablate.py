"""The Stylos paper's two ablations: the span of the style blocks, and what the style loss is taken over."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch

from gsst.errors import GsstError
from gsst.io.images.photos import find_pictures
from gsst.jobs import batch, train
from gsst.jobs.batch import BatchSpec
from gsst.jobs.train import TrainSpec
from gsst.metrics.scores import ReconstructionScores
from gsst.metrics.sequence import SHORTEST_SIDE, SequenceEvaluator, frame_of
from gsst.metrics.tables import write_csv
from gsst.networks.lpips import lpips_if_available
from gsst.ops.ssim import ssim
from gsst.run.outputs import check_outputs
from gsst.run.ranks import join_ranks
from gsst.settings import Keywords, check_value, fill
from gsst.stylos.photos import Photos, load_photos
from gsst.stylos.training.settings import NEW_STARTS

BLOCKS = ("frame", "global", "hybrid")
LOSSES = ("image", "scene", "voxel")

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class AblateSpec:
    blocks: dict[str, TrainSpec]  # by variant
    losses: dict[str, tuple[TrainSpec, BatchSpec]]
    scene: tuple[Path, ...]
    output: Path
    frames: int = 16
    lpips: bool = True
    force: bool = False
    device: str | torch.device = "auto"
    raft: Path | None = None
    artscore: Path | None = None

    @staticmethod
    def of(stage1: Keywords, stage2: Keywords, given: Keywords) -> "AblateSpec":
        """The stages are keywords of `gsst.train`."""
        check_value("which", which := given.get("which", "both"), Literal["both", "blocks", "losses"])
        spec = fill(AblateSpec, given, blocks={}, losses={})
        rerun = {"force": spec.force, "resume": given.get("resume") or not spec.force}

        def training(config: Keywords, stage: int, name: str, **variant: object) -> TrainSpec:
            if config.get("stage", stage) != stage:
                raise GsstError(f"The config for stage {stage} says stage = {config['stage']}. Swap the two.")
            return TrainSpec.of({**config, **rerun, "stage": stage, "output": spec.output / name, **variant})

        first = training(stage1, 1, "").settings
        if first.run.start not in NEW_STARTS:
            raise GsstError("An ablation builds its own models. Set stage 1's start to vggt or scratch.")
        if first.data.resolution < SHORTEST_SIDE:
            raise GsstError(
                f"Views of {first.data.resolution} pixels are too small to score. Raise stage 1's resolution."
            )
        for name in BLOCKS if which != "losses" else [first.model.style_blocks]:
            spec.blocks[name] = training(stage1, 1, f"blocks-{name}", style_blocks=name)
        scoring = {name: given.get(name) for name in ("scene", "style", "raft", "artscore")} | rerun
        scoring |= {"method": "stylos", "frames": spec.frames, "score_lpips": spec.lpips}
        scoring |= {"resolution": first.data.resolution, "vgg": first.networks.vgg}
        for name in LOSSES if which != "blocks" else ():
            second = training(
                stage2, 2, f"loss-{name}", style_loss=name, start=spec.blocks[first.model.style_blocks].output
            )
            if not find_pictures(second.styles):
                raise GsstError(
                    "Stage 2 needs styles to train on. Give them in its config, or with --styles."
                )
            places = {"checkpoint": second.output, "output": f"{second.output}-results"}
            spec.losses[name] = second, BatchSpec.of(scoring | places)
        return spec


def run(spec: AblateSpec) -> list[dict[str, Any]]:
    """Trains each unfinished variant, scores it, and gives the table's rows."""
    rows, table, first = [], spec.output / "ablation.csv", next(iter(spec.blocks.values())).settings
    with join_ranks(spec.device, batch.PATIENCE) as ranks:
        # All that scoring needs is tried before days of training.
        photos = [
            load_photos(scene, first.data.resolution, spec.frames) for scene in spec.scene if ranks.leads
        ]
        SequenceEvaluator(ranks.device, lpips=False, raft=spec.raft, artscore=spec.artscore)
        ranks.by_leader(lambda: check_outputs([table], force=spec.force or any(spec.output.glob("blocks-*"))))
        for name, training in spec.blocks.items():
            logger.info(f"Stage 1 with {name} blocks.")
            train.run(replace(training, device=ranks.device))
            score = partial(
                _reconstruction, training.output, photos, ranks.device, spec.lpips, first.networks.vgg
            )
            rows.append({"ablation": "blocks", "variant": name, **asdict(ranks.by_leader(score))})
        for name, (training, scoring) in spec.losses.items():
            logger.info(f"Stage 2 with the {name} loss.")
            train.run(replace(training, device=ranks.device))
            result = batch.run(replace(scoring, painting=replace(scoring.painting, device=ranks.device)))
            if result.failed:  # Means over other pairs could not be compared.
                raise GsstError(f"{len(result.failed)} pairs failed. {result.failed[0]['error']}")
            scores = {score: value for score, value in result.means.items() if score != "seconds"}
            rows.append({"ablation": "loss", "variant": name, **scores})
        ranks.by_leader(lambda: write_csv(rows, table))
        logger.info(f"Wrote {table}.")
    return rows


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
