"""Training Stylos as a whole job: from folders of frames and styles to a checkpoint."""

import logging
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.files import Paths, as_paths
from gsst.io.images.photos import find_pictures
from gsst.networks.hub import WEIGHTS_FILE
from gsst.run.checkpoint import Checkpoint, check_no_checkpoint
from gsst.run.digest import digest, quick_digest
from gsst.run.driver import drive
from gsst.run.memory import on_out_of_memory
from gsst.run.outputs import check_outputs
from gsst.run.ranks import join_ranks
from gsst.run.record import Recorder, read_record, write_record
from gsst.run.signals import Stopped
from gsst.settings import check_value, names_of
from gsst.stylos.training.sequences import Footage, find_scenes
from gsst.stylos.training.settings import NEW_STARTS, NetworkSettings, TrainSettings

if TYPE_CHECKING:
    from gsst.stylos.training.log import Board
    from gsst.stylos.training.trainer import Trainer

RESUME, RECORD, LOGS = "resume.safetensors", "record.json", "logs"
PATIENCE = timedelta(hours=2)  # the others wait while the leader lists the data or saves
_LESS_MEMORY = "Lower images (and raise accumulate) or resolution, and keep recompute on."

logger = logging.getLogger("gsst")


def train(
    data: Paths,
    output: str | Path,
    styles: Paths = (),
    *,
    device: str | torch.device = "auto",
    resume: bool = False,
    force: bool = False,
    save_every: float | None = None,
    log_every: int = 10,
    **settings: Any,
) -> dict[str, Any]:
    """All that `gsst train` does, with its flags as keywords. Returns the run's record.

    Under `torchrun`, every process calls it.
    """
    chosen, output = TrainSettings.of(**settings), Path(output)
    check_value("save_every", save_every, float | None, 0)
    check_value("log_every", log_every, int, 0)
    with join_ranks(device, PATIENCE) as ranks, ExitStack() as stack:
        recorder = Recorder(ranks.device)
        scenes, pictures = ranks.by_leader(
            lambda: (
                find_scenes(as_paths(data)),
                find_pictures(as_paths(styles)) if chosen.run.stage == 2 else [],
            )
        )
        course = ranks.by_leader(lambda: _Course.of(chosen, scenes, pictures, ranks.count))
        if record := ranks.by_leader(lambda: _claim(output, chosen, digest(course), resume, force)):
            logger.info(f"The run in {output} is finished already.")
            return record
        # These import transformers, which takes seconds that a bad input should not pay.
        from gsst.stylos.training.log import check_tensorboard
        from gsst.stylos.training.trainer import Trainer

        if log_every:
            check_tensorboard()
        stack.enter_context(on_out_of_memory(_LESS_MEMORY))
        trainer = Trainer(chosen, scenes, pictures, ranks)
        stack.enter_context(closing(trainer))
        logger.info(_summary(trainer, len(pictures)))
        job = stack.enter_context(closing(_Logged(trainer, output / LOGS, log_every if ranks.leads else 0)))
        checkpoint = _TrainingCheckpoint(trainer, output, course, resume, save_every)

        with drive(job, f"Stage {chosen.run.stage}", checkpoint, agree=ranks.any) as outcome:
            record = recorder.record(
                "train",
                **outcome.facts(),
                processes=ranks.count,
                scenes=len(trainer.batches.scenes),
                styles=len(pictures),
                skipped_images=trainer.counts["skipped_images"],
                skipped_steps=trainer.counts["skipped_steps"],
                settings=chosen.flat(),
                course=digest(course),
            )
            if outcome.finished:
                ranks.by_leader(lambda: _finish(trainer, record, output))
        if not outcome.finished:  # The signal came to another process.
            raise Stopped(signal.SIGTERM)
    return record


@dataclass(frozen=True)
class _Course:
    """What must stay the same throughout a run. The frozen networks and the data may move."""

    inputs: dict[str, Any]
    settings: dict[str, Any]

    @staticmethod
    def of(
        settings: TrainSettings, scenes: Sequence[Footage], styles: Sequence[Path], processes: int
    ) -> "_Course":
        start = Path(settings.run.start).expanduser()
        is_local = settings.run.start not in NEW_STARTS and start.exists()
        weights = sorted(start.rglob("model*.safetensors")) if start.is_dir() else [start]
        inputs = {
            "data": [(scene.folder.resolve().name, scene.length) for scene in scenes],
            "set of styles": [style.name for style in styles],
            "start": list(map(quick_digest, weights)) if is_local else settings.run.start,
        }
        free = (*names_of(NetworkSettings), "recompute", "accumulate", "start")
        fixed = {name: value for name, value in settings.flat().items() if name not in free}
        return _Course(inputs, fixed | {"processes times accumulate": processes * settings.run.accumulate})


def _claim(
    output: Path, settings: TrainSettings, course: str, resume: bool, force: bool
) -> dict[str, Any] | None:
    """Refuses to lose any file. With `resume`, gives the record of this same run if it is finished."""
    check_no_checkpoint(output / RESUME, resume=resume, force=force)
    continues, record = resume and (output / RESUME).exists(), read_record(output / RECORD) or {}
    if resume and not continues and record.get("course") == course and (output / WEIGHTS_FILE).is_file():
        return record
    flat = settings.flat()
    inputs = [Path(flat[name]) for name in ("start", *names_of(NetworkSettings)) if flat[name]]
    inputs = [path for path in inputs if str(path) not in NEW_STARTS]
    files = [output / name for name in (WEIGHTS_FILE, "config.json", RECORD)]
    check_outputs(files, inputs, force=force or continues)
    for abandoned in output.glob(".gsst-*.safetensors"):  # by a kill during a save
        abandoned.unlink()
    return None


def _summary(trainer: "Trainer", styles: int) -> str:
    scenes = len(trainer.batches.scenes)
    sizes = [(each.numel(), each.requires_grad) for each in trainer.model.parameters()]
    trained, total = sum(size for size, learns in sizes if learns), sum(size for size, _ in sizes)
    return (
        f"Training {trained / 1e6:,.1f} M of {total / 1e6:,.1f} M parameters "
        f"on {scenes:,} scene{'s' * (scenes > 1)}"
        + (f" and {styles:,} style{'s' * (styles > 1)}" if styles else "")
        + (f", in {trainer.ranks.count} processes." if trainer.ranks.count > 1 else ".")
    )


def _save_model(trainer: "Trainer", output: Path) -> None:
    from gsst.stylos.checkpoint import save_model

    try:
        save_model(trainer.model, output)
    except (OSError, SafetensorError) as error:
        raise GsstError(f"Cannot write the model to {output}: {error}.") from error


def _finish(trainer: "Trainer", record: dict[str, Any], output: Path) -> None:
    _save_model(trainer, output)
    write_record(record, output / RECORD)
    if record["skipped_images"] or record["skipped_steps"]:
        logger.warning(
            f"Skipped an unreadable picture {record['skipped_images']:,} times, and "
            f"{record['skipped_steps']:,} steps that were not finite."
        )
    logger.info(f"Wrote {output}. Use it with gsst-stylize --method stylos --checkpoint {output}.")


class _Logged:
    """The trainer as the driver's job. The log opens at the first step, once a resumed run knows it."""

    def __init__(self, trainer: "Trainer", folder: Path, every: int) -> None:
        self._trainer, self._folder, self._every = trainer, folder, every
        self._board: Board | None = None
        self.total_steps = trainer.total_steps
        self.state_dict, self.load_state_dict = trainer.state_dict, trainer.load_state_dict

    @property
    def steps_done(self) -> int:
        return self._trainer.steps_done

    def step(self) -> None:
        from gsst.stylos.training.log import Board

        if self._every and not self._board:
            self._board = Board(self._folder, self._every, self.steps_done, self.total_steps)
        report = self._trainer.step()
        if self._board:
            self._board.add(self.steps_done, report, self._trainer.counts)

    def close(self) -> None:
        if self._board:
            self._board.close()


class _TrainingCheckpoint(Checkpoint):
    """The leader writes it, with the model so far beside it. Every process reads it."""

    def __init__(
        self, trainer: "Trainer", output: Path, course: _Course, resume: bool, every: float | None
    ) -> None:
        super().__init__(output / RESUME, course.inputs, course.settings, resume=resume, every=every)
        self._trainer, self._ranks = trainer, trainer.ranks

    def start(self) -> tuple[dict[str, Tensor], float] | None:
        saved = super().start() if self.resume or self._ranks.leads else None
        if len(set(self._ranks.gather(saved and saved[1]))) > 1:
            raise GsstError(f"The machines do not all see the same {self.path}. Put output on a shared disk.")
        if saved is None and self._ranks.leads:
            self.path.with_name(RECORD).unlink(missing_ok=True)  # of the run that --force replaces
        return saved

    def save(self, state: Mapping[str, Tensor], seconds: float) -> bool:
        if not (self._ranks.leads and super().save(state, seconds)):
            return False
        try:
            _save_model(self._trainer, self.path.parent)
        except GsstError as error:
            logger.warning(str(error))
        return True

    def remove(self) -> None:
        if self._ranks.leads:
            super().remove()
