"""Ctrl-C and SIGTERM, held back until the work so far is safe."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Wrappers such as `timeout` and `uv run` pass a signal on, so that one key press can arrive twice.
_ECHO_SECONDS = 0.5


class Stopped(KeyboardInterrupt):
    """A signal ended a job early. `result` is what the job had made by then, if anything."""

    def __init__(self, number: int, result: Any = None) -> None:
        super().__init__(signal.Signals(number).name)
        self.number, self.result = number, result


class StopRequest:
    """`number` is the first signal that came. A second Ctrl-C is not held back."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._since = 0.0

    def __bool__(self) -> bool:
        return self.number is not None

    def receive(self, number: int) -> None:
        if self.number is None:
            self.number, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise Stopped(number)

    def honor(self, result: Any = None) -> None:
        """Raises Stopped if a signal has come."""
        if self.number is not None:
            raise Stopped(self.number, result)


@contextmanager
def held_signals() -> Iterator[StopRequest]:
    """Within the block, a signal only sets the yielded request. End the block with `request.honor()`."""
    request = StopRequest()
    with _handled_by(request.receive):
        yield request


@contextmanager
def raised_signals() -> Iterator[None]:
    """Within the block, a signal raises Stopped, so that temporary files and subprocesses are cleaned up."""
    received = []

    def stop(number: int) -> None:
        received.append(number)
        raise Stopped(number)

    with _handled_by(stop):
        try:
            yield
        except Exception as error:
            if received:  # A library that is stopped while it loads reports an error of its own.
                raise Stopped(received[0]) from error
            raise


@contextmanager
def _handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not None:  # None: set outside Python, and so not restorable
                earlier[number] = signal.signal(number, lambda received, _frame: handler(received))
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
