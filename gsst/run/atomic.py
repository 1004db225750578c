"""Locks, and writes that leave either the old file or the whole new one.

Work in progress lies in a hidden folder beside its target, with a lock that the system drops when the
process dies. So a later run can tell what a killed one left from what a live one is using.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gsst.errors import GsstError

_SCRATCH_NAME = re.compile(r"\.gsst-[0-9a-f]{12}(?![^.])")
_MOMENT = 1.0  # seconds, which is ample for another process's sweep to let go


@contextmanager
def locked(target: Path, *, wait: bool = False) -> Iterator[Path]:
    """Keeps other runs from `target`, and yields an empty folder on its disk that goes with the lock."""
    folder = target.with_name(f".gsst-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}")
    try:
        with _scratch(folder, -1 if wait else _MOMENT):
            yield folder
    except Timeout as error:
        raise GsstError(
            f"Another run is writing {target} and the files beside it. Wait for it, or choose another output."
        ) from error


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yields a temporary path with the target's name. It replaces the target if the block succeeds."""
    folder = target.with_name(f".gsst-{secrets.token_hex(6)}")
    with _scratch(folder, -1):
        temporary = folder / target.name
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)


def sweep(folder: Path) -> None:
    """Removes what killed runs left in `folder`."""
    for name in {found[0] for path in folder.glob(".gsst-*") if (found := _SCRATCH_NAME.match(path.name))}:
        with suppress(OSError), _scratch(folder / name, 0):  # A Timeout is an OSError.
            for path in folder.glob(f"{name}.*"):  # Release 0.1 wrote plain files.
                if path.suffix != ".lock":
                    path.unlink()


@contextmanager
def _scratch(folder: Path, timeout: float) -> Iterator[None]:
    lock = folder.with_name(f"{folder.name}.lock")
    with FileLock(lock, timeout):
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)  # While it is held: filelock never settles for an unlinked file.
