"""`gsst train`: from folders of frames and styles to a Stylos checkpoint."""

import logging
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from gsst.errors import GsstError
from gsst.io.files import Paths
from gsst.io.images.photos import find_pictures
from gsst.jobs.outputs import Claim, Files, Rerun, State, claimed
from gsst.networks.hub import WEIGHTS_FILE, local_files, model_digest
from gsst.run.checkpoint import Checkpoint, read_header
from gsst.run.digest import Fingerprint, digest, quick_digest
from gsst.run.driver import drive
from gsst.run.memory import on_out_of_memory
from gsst.run.outputs import check_room
from gsst.run.ranks import Ranks, join_ranks
from gsst.run.record import Record, Recorder
from gsst.run.signals import Stopped
from gsst.settings import Keywords, check_value, names_of, pick, spec_of
from gsst.stylos.training.sequences import FrameFolder, find_scenes
from gsst.stylos.training.settings import NEW_STARTS, NetworkSettings, TrainSettings

PATIENCE = timedelta(hours=2)  # the others wait while the leader lists the data or saves

logger = logging.getLogger("gsst")


@dataclass(frozen=True)
class TrainSpec:
    data: tuple[Path, ...]
    output: Path
    settings: TrainSettings
    rerun: Rerun
    styles: tuple[Path, ...] = ()
    device: str | torch.device = "auto"
    log_every: int = 10

    @staticmethod
    def of(given: Keywords) -> "TrainSpec":
        check_value("log_every", given.get("log_every", 0), int, 0)
        return spec_of(TrainSpec, given, settings=TrainSettings.of(pick(TrainSettings, given)))

    @property
    def files(self) -> Files:
        beside = (self.output / "config.json", self.output / f"{WEIGHTS_FILE}.index.json")
        names = ("resume.safetensors", "record.json", "resume.json")
        return Files(self.output / WEIGHTS_FILE, beside, *(self.output / name for name in names))


def train(data: Paths, output: str | Path, styles: Paths = (), **settings: Any) -> dict[str, Any]:
    """All that `gsst train` does, with its flags as keywords. Returns the run's record.

    Under `torchrun`, every process calls it.
    """
    return run(TrainSpec.of(dict(settings, data=data, output=output, styles=styles)))


def run(spec: TrainSpec) -> Record:
    settings, stage = spec.settings, spec.settings.run.stage
    with join_ranks(spec.device, PATIENCE) as ranks, ExitStack() as stack:
        recorder = Recorder(ranks.device)
        scenes = ranks.by_leader(lambda: find_scenes(spec.data))
        pictures = ranks.by_leader(lambda: find_pictures(spec.styles) if stage == 2 else [])
        claims: list[Claim] = []  # The leader's has one.

        def claim() -> tuple[State, Record, Fingerprint]:
            claims.append(_claim(spec, scenes, pictures, ranks.count, stack))
            return claims[0].state, claims[0].record, claims[0].fingerprint

        state, record, fingerprint = ranks.by_leader(claim)
        if state == "done":
            logger.info(f"The run in {spec.output} is finished already.")
            return record
        # These import transformers, which takes seconds that a bad input should not pay.
        from gsst.stylos.checkpoint import save_model
        from gsst.stylos.training.log import LoggedTrainer, check_tensorboard
        from gsst.stylos.training.trainer import Trainer

        if spec.log_every:
            check_tensorboard()
        stack.enter_context(
            on_out_of_memory("Lower images (and raise accumulate) or resolution, and keep recompute on.")
        )
        trainer = stack.enter_context(closing(Trainer(settings, scenes, pictures, ranks)))
        job = stack.enter_context(
            closing(LoggedTrainer(trainer, spec.output / "logs", spec.log_every * ranks.leads))
        )
        logger.info(job.summary(len(pictures)))
        # A checkpoint has each trained tensor with two moments. A save is whole before the last one goes.
        room = sum(each.nbytes * (1 + 3 * each.requires_grad) for each in trainer.model.parameters())
        ranks.by_leader(lambda: check_room(claims[0].files.result, room * (1 if state == "resumable" else 2)))

        def commit(**facts: Any) -> Record:
            record = recorder.record(
                "train", **facts, processes=ranks.count, styles=len(pictures), **job.facts()
            )
            try:
                claims[0].commit(record, lambda folder: save_model(trainer.model, folder))
            except (OSError, SafetensorError) as error:
                raise GsstError(f"Cannot write the model to {spec.output}: {error}.") from error
            return record

        checkpoint = _SharedCheckpoint(spec, fingerprint, state, ranks, lambda: commit(finished=False))
        with drive(job, f"Stage {stage}", checkpoint, agree=ranks.any) as outcome:
            if outcome.finished:
                record = ranks.by_leader(lambda: commit(**outcome.facts()))
        if not outcome.finished:  # The signal came to another process.
            raise Stopped(signal.SIGTERM)
        if ranks.leads and (record["skipped_images"] or record["skipped_steps"]):
            logger.warning(
                f"Skipped an unreadable picture {record['skipped_images']:,} times, and "
                f"{record['skipped_steps']:,} steps that were not finite."
            )
        logger.info(
            f"Wrote {spec.output}. Use it with `gsst-stylize --method stylos --checkpoint {spec.output}`."
        )
    return record


def _claim(
    spec: TrainSpec, scenes: Sequence[FrameFolder], styles: Sequence[Path], processes: int, stack: ExitStack
) -> Claim:
    """Data sets are too large to read, so they count by names and lengths. The frozen networks may move."""
    flat, start = spec.settings.flat(), spec.settings.run.start
    local = None if start in NEW_STARTS else start
    inputs = {
        "data": [(scene.folder.resolve().name, scene.length) for scene in scenes],
        "set of styles": [style.name for style in styles],
        "start": list(map(quick_digest, local_files(local))) or start,
    }
    free = (*names_of(NetworkSettings), "recompute", "accumulate", "start")
    fixed = {name: value for name, value in flat.items() if name not in free}
    fixed["processes times accumulate"] = processes * spec.settings.run.accumulate

    def vouch(record: Record) -> bool:
        if not record:  # Release 0.1 kept none until the end.
            return read_header(spec.files.checkpoint).get("version") == 1
        return record.get("course") == digest({"inputs": inputs, "settings": fixed})

    fingerprint = Fingerprint.of(inputs | {"start's weights": model_digest(local)}, fixed)
    paths = [Path(each) for each in (local, *map(flat.get, names_of(NetworkSettings))) if each]
    return stack.enter_context(claimed(spec.files, spec.rerun, paths, lambda: fingerprint, vouch))


class _SharedCheckpoint(Checkpoint):
    """The leader writes it, and then the model so far. Every process reads it."""

    def __init__(
        self,
        spec: TrainSpec,
        fingerprint: Fingerprint,
        state: State,
        ranks: Ranks,
        save_model: Callable[[], object],
    ) -> None:
        super().__init__(
            spec.files.checkpoint, fingerprint, resume=state == "resumable", every=spec.rerun.save_every
        )
        self._ranks, self._save_model = ranks, save_model

    def start(self) -> tuple[dict[str, torch.Tensor], float] | None:
        saved = super().start() if self.resume or self._ranks.leads else None
        if len(set(self._ranks.gather(saved and saved[1]))) > 1:
            raise GsstError(f"The machines do not all see the same {self.path}. Put output on a shared disk.")
        return saved

    def save(self, state: Mapping[str, torch.Tensor], seconds: float) -> bool:
        if not (self._ranks.leads and super().save(state, seconds)):
            return False
        try:
            self._save_model()
        except GsstError as error:
            logger.warning(str(error))
        return True

    def remove(self) -> None:
        if self._ranks.leads:
            super().remove()
