"""Checks, made before any long work, that a job may write where it is asked to."""

import shutil
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gsst.errors import GsstError
from gsst.run.atomic import sweep


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None] = (), *, force: bool) -> None:
    """Raises GsstError unless every output can be written without loss, and readies the outputs' folders.

    No input is ever replaced, whatever link or spelling leads to it, and every file within an input folder
    counts as an input. Any other file is replaced only with `force`.
    """
    outputs = list(outputs)
    sources = {_identity(path): path for path in inputs if path is not None and path.exists()}
    taken = [path for path in outputs if path.is_symlink() or path.exists()]
    for output in taken:
        if output.exists():
            _check_replaceable(output, sources)
    if taken and not force:
        raise GsstError(f"{taken[0]} already exists. Choose another output, or pass --force to replace it.")
    for folder in dict.fromkeys(path.parent for path in outputs):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise GsstError(f"Cannot write in {folder}: {cause}. Choose another output.") from error
        sweep(folder)


def check_outside(capture: Path, *outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if capture.is_dir() and output.parent.resolve().is_relative_to(capture.resolve()):
            raise GsstError(
                f"{output} is in the capture {capture}, which is never changed. Choose another output."
            )


def check_room(output: Path, needed: int) -> None:
    if (free := shutil.disk_usage(output.parent).free) < needed:
        raise GsstError(
            f"{output} and its checkpoints need {needed / 1e6:,.1f} MB, and its disk has "
            f"{free / 1e6:,.1f} MB. Free some space, or choose another output."
        )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_replaceable(output: Path, sources: dict[tuple[int, int], Path]) -> None:
    if not stat.S_ISREG(output.stat().st_mode):
        raise GsstError(
            f"{output} is {'a folder' if output.is_dir() else 'not a file'}. Name a file to write."
        )
    if source := sources.get(_identity(output)):
        raise GsstError(f"{output} is the input {source}, which is never replaced. Choose another output.")
    for folder in [*output.resolve().parents, *(output.parent.resolve() / output.name).parents]:
        if source := sources.get(_identity(folder)):
            raise GsstError(
                f"{output} is part of the input {source}, which is never changed. Choose another output."
            )
