"""Where a job's result goes: the splat, the files beside it, a video, and a live view."""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from gsst.errors import GsstError
from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from gsst.io.splats import DoesNotFit, check_fits, check_format, save, split_name
from gsst.jobs.result import Result
from gsst.pictures.video import find_ffmpeg
from gsst.profiling import profiled
from gsst.run.checkpoint import Checkpoint, check_no_checkpoint
from gsst.run.digest import digest
from gsst.run.driver import Job
from gsst.run.outputs import check_outputs
from gsst.run.record import read_record, write_record
from gsst.run.signals import raised_signals
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.settings import check_value
from gsst.viewer.frames import write_tour
from gsst.viewer.live import LiveView

logger = logging.getLogger("gsst")

# What follows the output's stem in the name of each file beside it.
PICTURE, VIEWS, CAMERAS, RECORD = ".png", ".views.png", ".cameras.json", ".json"
CHECKPOINT = ".resume.safetensors"


class SceneJob(Job, Protocol):
    @property
    def splats(self) -> Splats: ...


@dataclass(frozen=True)
class Destination:
    output: Path
    force: bool = False
    resume: bool = False
    save_every: float | None = None  # seconds between checkpoints
    video: Path | None = None
    view: bool = False
    port: int = 8080
    compatible: bool = False  # see gsst.save

    def __post_init__(self) -> None:
        object.__setattr__(self, "output", Path(self.output))
        object.__setattr__(self, "video", self.video and Path(self.video))
        check_format(self.output)
        check_value("save_every", self.save_every, float | None, 0)
        check_value("compatible", self.compatible, bool)
        check_value("port", self.port, int, 0, 65535)
        if self.video and self.video.suffix.lower() != ".mp4":
            raise GsstError(f"The video {self.video} must end in .mp4.")

    def beside(self, ending: str) -> Path:
        return self.output.with_name(split_name(self.output)[0] + ending)

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Call before long work. Refuses to lose any file or checkpoint, and makes the folders."""
        check_no_checkpoint(self.beside(CHECKPOINT), resume=self.resume, force=self.force)
        if self.video:
            find_ffmpeg()
        if self.view and find_spec("viser") is None:
            raise GsstError("--view needs the viser package: pip install viser")
        self._check_files(list(inputs))

    def _check_files(self, inputs: list[Path | None]) -> None:
        files = [self.output, *map(self.beside, (PICTURE, VIEWS, CAMERAS, RECORD))]
        own = self._written_before_stopping(files)
        others = [path for path in [*files, self.video] if path and path not in own]
        check_outputs(others, inputs, force=self.force)
        check_outputs([self.beside(CHECKPOINT), *own], inputs, force=True)

    def _written_before_stopping(self, files: list[Path]) -> list[Path]:
        """On resuming: the record, and the files that it lists if nobody has changed them since."""
        record = read_record(self.beside(RECORD))
        if not (self.resume and record and self.beside(CHECKPOINT).exists()):
            return []
        listed = record.get("outputs", {})
        unchanged = [path for path in files if path.is_file() and digest(path) == listed.get(path.name)]
        return [self.beside(RECORD), *unchanged]

    def check_named_apart(self, scene: Path) -> None:
        """Or the files beside the output would be taken for the scene's own."""
        if split_name(scene)[0] == split_name(self.output)[0] and scene.parent.samefile(self.output.parent):
            raise GsstError(f"{self.output} would share its side files with {scene}. Give it another name.")

    def check_holds(self, splats: Splats) -> None:
        """Call before long work. Refuses a format or a disk that cannot hold a result like `splats`."""
        check_fits(splats, self.output, compatible=self.compatible)
        is_plain = split_name(self.output)[1] == ".ply"
        least = sum(tensor.nbytes for tensor in splats.tensors().values()) if is_plain else 4 * len(splats)
        free = shutil.disk_usage(self.output.parent).free
        if free < least:
            raise GsstError(
                f"{self.output} needs at least {least / 1e6:.1f} MB, and its disk has {free / 1e6:.1f} MB. "
                "Free some space, or choose another output."
            )

    def checkpoint(self, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> Checkpoint:
        return Checkpoint(
            self.beside(CHECKPOINT), inputs, settings, resume=self.resume, every=self.save_every
        )

    @profiled("write files")
    def write(self, result: Result, pictures: Mapping[str, Image.Image]) -> None:
        """The splat, its cameras and record, `pictures` under their endings, and the video."""
        try:
            self._check_files([])
        except GsstError as error:
            cause = f"Something else wrote to {self.output} or a file beside it during the run."
            raise self._write_elsewhere(result, pictures, split_name(self.output)[1], cause) from error
        try:
            self._write_set(result, pictures)
        except DoesNotFit as error:
            cause = f"The run moved the scene beyond what the format of {self.output} can hold."
            raise self._write_elsewhere(result, pictures, ".ply", cause) from error
        what = "Wrote" if result.record["finished"] else "Wrote the result so far to"
        logger.info(f"{what} {self.output}, with its picture {self.beside(PICTURE)}.")
        if self.video and result.record["finished"]:
            with raised_signals():  # the result is safe, so a signal need not wait
                write_tour(result.splats, result.cameras, self.video)
            logger.info(f"Wrote {self.video}.")

    def _write_elsewhere(
        self, result: Result, pictures: Mapping[str, Image.Image], extension: str, cause: str
    ) -> GsstError:
        spare = Destination(
            self.beside(f"-{digest(result.splats)[:8]}{extension}"), compatible=self.compatible
        )
        spare._write_set(result, pictures)
        return GsstError(f"{cause} The result is in {spare.output} instead.")

    def _write_set(self, result: Result, pictures: Mapping[str, Image.Image]) -> None:
        """Writes every file before it puts any in place, so a full disk leaves the earlier set whole."""
        with tempfile.TemporaryDirectory(prefix=".gsst-", dir=self.output.parent) as folder:
            staged = Destination(Path(folder, self.output.name))
            try:
                save(result.splats, staged.output, compatible=self.compatible)
                save_cameras(result.cameras, staged.beside(CAMERAS))
                for ending, picture in pictures.items():
                    save_png(picture, staged.beside(ending))
                files = sorted(Path(folder).iterdir())
                result.record["outputs"] = {path.name: digest(path) for path in files}
                write_record(result.record, staged.beside(RECORD))
            except DoesNotFit:
                raise
            except (GsstError, OSError) as error:
                cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
                reason = getattr(cause, "strerror", None) or cause
                raise GsstError(
                    f"Cannot write {self.output}: {reason}. No earlier file was changed."
                ) from error
            for path in [*files, staged.beside(RECORD)]:
                path.replace(self.output.with_name(path.name))
        if VIEWS not in pictures:  # an earlier run's, which `check` allowed this one to replace
            self.beside(VIEWS).unlink(missing_ok=True)

    @contextmanager
    def watching(
        self, job: SceneJob, before: Splats, cameras: Cameras, *, linger: bool = True
    ) -> Iterator[Callable[[], None] | None]:
        """Yields the driver's `look`. With `linger`, at a terminal, the view stays open after the block."""
        if not self.view:
            yield None
            return
        with LiveView(before, cameras, port=self.port) as live:
            logger.info(f"Watch the run at {live.url}")

            def look() -> None:
                if live.watched:
                    live.update(job.splats, f"Step {job.steps_done} of {job.total_steps}")

            yield look
            if linger and sys.stdin and sys.stdin.isatty():
                live.update(job.splats, "Finished")
                logger.info("The view stays open until Ctrl-C.")
                live.wait()
