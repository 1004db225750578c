"""The one loop that runs a stepping job: progress, checkpoints, resuming, signals and a live view."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from torch import Tensor

from gsst.run.checkpoint import Checkpoint
from gsst.run.progress import Cost, Progress, progress_bar
from gsst.run.signals import held_signals

_SECONDS_BETWEEN_CHECKPOINTS = 30
_SECONDS_BETWEEN_LOOKS = 1
_LARGEST_SHARE = 0.05  # of a run's time, for its checkpoints and for its live view

logger = logging.getLogger("gsst")


class Job(Protocol):
    """Its state holds all that later steps depend on. It raises rather than give out a non-finite state."""

    @property
    def total_steps(self) -> int: ...

    @property
    def steps_done(self) -> int: ...

    def step(self) -> object: ...

    def state_dict(self) -> Mapping[str, Tensor]: ...

    def load_state_dict(self, state: dict[str, Tensor], /) -> None: ...


@dataclass(frozen=True)
class Watcher:
    """How a page or another thread follows a job and stops it. The job's own thread makes the calls."""

    on_step: Callable[[Progress], None] | None = None
    on_look: Callable[[Any], None] | None = None  # about once a second, with the job, to read its `splats`
    stop: threading.Event = field(default_factory=threading.Event)  # set it for what Ctrl-C does


@dataclass
class Outcome:
    finished: bool
    steps_done: int
    seconds: float  # in steps, those before a resume included
    result: object = None  # what the block sets here goes to the caller with Stopped

    def facts(self) -> dict[str, Any]:
        return {
            "finished": self.finished,
            "steps_done": self.steps_done,
            "step_seconds": round(self.seconds, 3),
        }


@contextmanager
def drive(
    job: Job,
    title: str,
    checkpoint: Checkpoint | None = None,
    watcher: Watcher | None = None,
    cost: Cost | None = None,
    agree: Callable[[bool], bool] = bool,
) -> Iterator[Outcome]:
    """Steps `job` to its end or to a signal, then runs the block, which saves the result.

    Signals wait for the block, after which they raise Stopped. The checkpoint goes only when a finished job's
    block has succeeded. `cost` makes the time left right for a job whose steps grow. Where several processes
    step together, `agree` turns "a signal came to this one" into "a signal came to any".
    """
    earlier_seconds = _resume(job, checkpoint) if checkpoint else 0.0
    started, watcher = time.monotonic(), watcher or Watcher()

    def seconds() -> float:
        return earlier_seconds + time.monotonic() - started

    def save() -> bool:
        return checkpoint is not None and checkpoint.save(job.state_dict(), seconds())

    chores = []
    if watcher.on_look:
        chores.append(_Chore(partial(watcher.on_look, job), _SECONDS_BETWEEN_LOOKS, _LARGEST_SHARE))
    if checkpoint and checkpoint.every is None:
        chores.append(_Chore(save, _SECONDS_BETWEEN_CHECKPOINTS, _LARGEST_SHARE))
    elif checkpoint and checkpoint.every is not None:
        chores.append(_Chore(save, checkpoint.every, largest_share=float("inf")))

    with held_signals() as stop:
        with progress_bar(title, job.total_steps, job.steps_done, cost, watcher.on_step) as advance:
            while job.steps_done < job.total_steps:
                if watcher.stop.is_set() and not stop:
                    stop.receive(signal.SIGINT)
                if agree(bool(stop)):
                    break
                job.step()
                advance()
                for chore in chores:
                    chore.run_if_due()
        outcome = Outcome(job.steps_done >= job.total_steps, job.steps_done, seconds())
        if not outcome.finished:
            hint = " Run the same command with --resume to go on." if save() else ""
            logger.info(f"Stopped at step {job.steps_done} of {job.total_steps}.{hint}")
        try:
            yield outcome
        except BaseException:
            if outcome.finished and job.steps_done and save():
                logger.info("Every step is in the checkpoint, so --resume has only the files left to write.")
            raise
        if checkpoint and outcome.finished:
            checkpoint.remove()
        stop.honor(outcome.result)


def _resume(job: Job, checkpoint: Checkpoint) -> float:
    saved = checkpoint.start()
    if saved is None:
        return 0.0
    state, seconds = saved
    try:
        job.load_state_dict(state)
    except KeyError as error:
        raise checkpoint.damaged() from error
    logger.info(f"Resuming at step {job.steps_done} of {job.total_steps}.")
    return seconds


class _Chore:
    """Done every `interval` seconds, or more seldom where it would take over `largest_share` of the time."""

    def __init__(self, action: Callable[[], object], interval: float, largest_share: float) -> None:
        self.action, self.interval, self.largest_share = action, interval, largest_share
        self.due = time.monotonic() + interval

    def run_if_due(self) -> None:
        started = time.monotonic()
        if started >= self.due:
            self.action()
            ended = time.monotonic()
            self.due = ended + max(self.interval, (ended - started) / self.largest_share)
