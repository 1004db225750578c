"""The `gsst` and `gsst-stylize` programs. This imports little, so that it is ready for Ctrl-C at once."""

import os
import signal
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """`gsst`. Always ends with SystemExit. With `arguments`, it leaves the process as it found it."""
    _run("gsst", arguments)


def stylize_main(arguments: Sequence[str] | None = None) -> None:
    """`gsst-stylize`, which is `gsst stylize`."""
    _run("gsst-stylize", arguments)


def _run(program: str, arguments: Sequence[str] | None) -> None:
    if arguments is None:
        for number in (signal.SIGINT, signal.SIGTERM):  # Outside a command there is nothing to save.
            signal.signal(number, lambda received, _frame: os._exit(128 + received))
    from gsst.cli.app import run

    run(program, arguments)
