"""The one policy for a job's files: they are fresh, resumable, done, or in conflict.

A finished or edited file is replaced only by a finished result, and only with `force`.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from gsst.errors import GsstError
from gsst.run.atomic import locked
from gsst.run.checkpoint import Checkpoint, read_header
from gsst.run.digest import Fingerprint, digest
from gsst.run.outputs import check_outputs
from gsst.run.record import Record, read_record, write_record
from gsst.settings import check_value

State = Literal["fresh", "resumable", "done"]  # A conflict is raised.
Vouch = Callable[[Record], bool]
"""Whether a record of release 0.1, which has no fingerprint, is of this job."""

logger = logging.getLogger("gsst")


class Conflict(GsstError):
    """The job's files hold something that it may not replace."""


@dataclass(frozen=True)
class Rerun:
    force: bool = False
    resume: bool = False
    save_every: float | None = None  # seconds between checkpoints

    def __post_init__(self) -> None:
        check_value("save_every", self.save_every, float | None, 0)


@dataclass(frozen=True)
class Files:
    result: Path
    beside: tuple[Path, ...]  # The record lists these and the result, with their digests.
    checkpoint: Path
    record: Path
    record_so_far: Path  # that of an unfinished result, which may be the same file

    def all(self) -> list[Path]:
        return [self.result, *self.beside, self.record, self.record_so_far]


def edited(paths: Iterable[Path], record: Mapping[str, Any]) -> list[Path]:
    """Those that exist, and are not as the run of `record` left them."""
    listed, taken = record.get("outputs", {}), filter(os.path.lexists, paths)
    return [path for path in taken if not path.is_file() or digest(path) != listed.get(path.name)]


@contextmanager
def claimed(
    files: Files,
    rerun: Rerun,
    inputs: Iterable[Path | None],
    fingerprint: Callable[[], Fingerprint],
    vouch: Vouch | None = None,
    wait: bool = False,
) -> Iterator["Claim"]:
    """Holds the files' lock. `fingerprint` is called only once it is needed, since it may read the inputs."""
    check_outputs([*files.all(), files.checkpoint], inputs, force=True)
    with locked(files.record, wait=wait) as scratch:
        yield Claim(files, rerun, fingerprint, vouch, scratch / "staged")


class Claim:
    def __init__(
        self,
        files: Files,
        rerun: Rerun,
        fingerprint: Callable[[], Fingerprint],
        vouch: Vouch | None,
        staged: Path,
    ) -> None:
        self.files, self.rerun, self._fingerprint, self._staged = files, rerun, fingerprint, staged
        self._seen = self._stamps()
        self.record = read_record(files.record) or read_record(files.record_so_far) or {}
        if os.path.lexists(files.record) and not self.record:
            raise Conflict(f"{files.record} already exists, and is no run record. Choose another output.")
        if rerun.resume and vouch and "fingerprint" not in self.record and vouch(self.record):
            found = {path.name: digest(path) for path in (files.result, *files.beside) if path.is_file()}
            self.amend(fingerprint=asdict(self.fingerprint), outputs=self.record.get("outputs", found))
        self._edited = edited([files.result, *files.beside], self.record)
        self.state = self._decide()

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return self._fingerprint()

    def _decide(self) -> State:
        files, record, force = self.files, self.record, self.rerun.force
        is_stopped = files.checkpoint.exists()
        if not self.rerun.resume:
            if is_stopped and not force:
                remedy = "Pass --resume to go on, or --force to start again."
                raise Conflict(f"{files.checkpoint} holds an unfinished run. {remedy}")
            check_outputs(files.all(), force=force)
            return "fresh"

        # A checkpoint with no fingerprint is checked when it is loaded.
        stored = read_header(files.checkpoint).get("fingerprint")
        moved_on = stored and self.fingerprint.changes_since(stored)
        goes_on = is_stopped and not moved_on
        changes = "fingerprint" in record and self.fingerprint.changes_since(record["fingerprint"])
        is_ours = "fingerprint" in record and not changes
        has_result = files.result.name in record.get("outputs", ()) and files.result.is_file()
        if is_ours and record.get("finished") and has_result and not (force and goes_on):
            return "done"
        if not force:
            remedy = "Choose another output, or pass --resume --force to replace it."
            if moved_on:
                raise Conflict(f"{files.checkpoint} is from another run: {moved_on}. {remedy}")
            if record and not is_ours and (record.get("finished") or not goes_on):
                why = f": {changes}" if changes else ""
                raise Conflict(f"{files.result} already exists, from other inputs or settings{why}. {remedy}")
            if self._edited:
                raise Conflict(f"{self._edited[0]} already exists, and is not as gsst left it. {remedy}")
        return "resumable" if goes_on else "fresh"

    def checkpoint(self, basis: Fingerprint | None = None) -> Checkpoint:
        resume, every = self.state == "resumable", self.rerun.save_every
        return Checkpoint(
            self.files.checkpoint, basis or self.fingerprint, self.fingerprint, resume=resume, every=every
        )

    def amend(self, **facts: object) -> None:
        self.record |= facts
        if self.record.get("finished"):
            write_record(self.record, self.files.record)
            self._seen = self._stamps()

    def commit(self, record: Record, write: Callable[[Path], None]) -> bool:
        """`write` fills a folder, and only then does any file take its place. False if none may yet."""
        files = self.files
        if not record["finished"] and (self.record.get("finished") or self._edited):
            return False
        self._staged.mkdir(exist_ok=True)
        write(self._staged)
        written = [path for path in (files.result, *files.beside) if (self._staged / path.name).exists()]
        record["fingerprint"] = asdict(self.fingerprint)
        record["outputs"] = {path.name: digest(self._staged / path.name) for path in written}
        written.append(files.record if record["finished"] else files.record_so_far)
        write_record(record, self._staged / written[-1].name)
        if not self._stamps() <= self._seen:
            raise Conflict(f"Something else wrote to {files.result} or a file beside it during the run.")
        # The old record goes first and the new one comes last, so that none ever describes a mixture.
        for path in (files.record, files.record_so_far, *(set(files.beside) - set(written))):
            path.unlink(missing_ok=True)
        for path in written:
            (self._staged / path.name).replace(path)
        self.record, self._edited, self._seen = record, [], self._stamps()
        return True

    def _stamps(self) -> set[tuple[int, int, int]]:
        found = [path.lstat() for path in self.files.all() if os.path.lexists(path)]
        return {(each.st_ino, each.st_size, each.st_mtime_ns) for each in found}
