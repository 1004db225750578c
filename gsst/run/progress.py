"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar

_SECONDS_BETWEEN_LINES = 15

Cost = Callable[[int], float]
"""How long each unit of work takes, relative to the others."""


class Progress(NamedTuple):
    title: str
    done: int
    total: int
    status: str  # the time left, in words


@contextmanager
def progress_bar(
    title: str,
    total: int,
    done: int = 0,
    cost: Cost | None = None,
    report: Callable[[Progress], None] | None = None,
) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each unit of work."""
    console, clock = Console(stderr=True), _Clock(total, done, cost or (lambda _: 1))

    def count() -> str:
        status = clock.advance()
        if report:
            report(Progress(title, clock.done, total, status))
        return status

    is_alone = os.environ.get("LOCAL_WORLD_SIZE", "1") == "1"  # torchrun's processes share a terminal
    if is_alone and (console.is_interactive or console.is_jupyter):
        label = TextColumn("{task.description}", markup=False)
        columns = label, BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[status]}")
        with Bar(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, completed=done, status="")
            yield lambda: bar.update(task, advance=1, status=count())
        return
    shown = time.monotonic()

    def advance() -> None:
        nonlocal shown
        status = count()
        if clock.done == total or time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            logging.getLogger("gsst").info(f"{title}: {clock.done}/{total}, {status}")

    yield advance


class _Clock:
    def __init__(self, total: int, done: int, cost: Cost) -> None:
        self.total, self.done, self._cost = total, done, cost
        sample = range(done, total, max(1, total // 10_000))
        self._whole = sum(map(cost, sample)) * (total - done) / max(1, len(sample))
        self._spent, self._started = 0.0, time.monotonic()

    def advance(self) -> str:
        """Counts one more unit, and says how long the rest will take."""
        self._spent += self._cost(self.done)
        self.done += 1
        seconds = time.monotonic() - self._started
        if self.done >= self.total:
            return f"took {timedelta(seconds=round(seconds))}"
        return f"{timedelta(seconds=round(seconds * max(0, self._whole / self._spent - 1)))} left"
