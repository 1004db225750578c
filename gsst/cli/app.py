"""Puts the commands together, and turns what they raise into a message and an exit status."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from gsst.cli.profile import profiling
from gsst.errors import GsstError
from gsst.run.memory import is_out_of_memory, reusing_memory
from gsst.run.signals import Stopped, raised_signals

# Subcommand NAME is the function NAME of gsst/cli/NAME.py.
COMMANDS = (
    "stylize",
    "reconstruct",
    "convert",
    "demo",
    "evaluate",
    "batch",
    "train",
    "ablate",
    "info",
    "render",
    "view",
    "weights",
)


def build(program: str, show_all: bool = True) -> Any:
    """The click command. Unless `show_all`, a module's `FIRST` names the only flags that its help lists."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help", *["--help-all"] * show_all]},
    )
    modules = {
        name: import_module(f"gsst.cli.{name}") for name in (COMMANDS if program == "gsst" else ["stylize"])
    }
    for name, module in modules.items():
        app.command(name)(_stoppable(getattr(module, name), needs_torch=name != "convert"))
    if program == "gsst":
        about = "Paint a 3D Gaussian splat in the style of a picture, shape as well as colour."
        app.callback(help=about)(lambda: None)
    top: Any = typer.main.get_command(app)
    for name, module in modules.items():
        if not show_all and (first := getattr(module, "FIRST", None)):
            command = top.commands[name] if program == "gsst" else top
            for option in command.params:
                option.hidden, option.rich_help_panel = option.name not in first, None
            command.epilog = f"`--help-all` lists the other {len(command.params) - len(first)} options."
    return top


def _stoppable(command: Callable[..., None], needs_torch: bool) -> Callable[..., None]:
    """Ctrl-C and SIGTERM unwind the command, which then exits as a shell expects: 128 plus the signal."""

    @wraps(command)
    def run(**flags: Any) -> None:
        wants_profile = flags.pop("profile", None)
        try:
            with profiling(flags["device"] or "auto", flags["output"]) if wants_profile else nullcontext():
                if needs_torch:  # An exception within its C++ start-up would abort the process.
                    import_module("torch")
                with raised_signals():
                    command(**flags)
        except Stopped as stopped:
            raise typer.Exit(128 + stopped.number) from None

    return run


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live progress bar swaps sys.stderr to keep lines above itself.
        print(
            ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr
        )


def _tune_process() -> None:
    """For a process that is ours alone, before torch loads."""
    # Importing torch makes a great many lasting objects, which collections would walk again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # The decoders' complaints would bury our message.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # a large new tensor then costs few page faults


def run(program: str, arguments: Sequence[str] | None) -> None:
    if arguments is None:
        _tune_process()
    logger, notices = logging.getLogger("gsst"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    try:
        command = build(program, "--help-all" in (sys.argv if arguments is None else arguments))
        with reusing_memory() if arguments is None else nullcontext():
            command(args=arguments, prog_name=program)
    except Exception as error:
        message = _users_message(error)
        if message is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
    finally:
        logger.removeHandler(notices)


def _users_message(error: Exception) -> str | None:
    """What to say about an error that a user can mend. A bug gives None, and keeps its traceback."""
    if isinstance(error, GsstError):
        return str(error)
    if is_out_of_memory(error):
        return "Out of memory. Use a smaller scene or smaller pictures."
    if isinstance(error, OSError):
        path = error.filename2 or error.filename
        return f"{path}: {error.strerror}." if path else str(error.strerror or error)
    return None
