"""Where a scene goes: the splat, the files beside it, a video, and a live view."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from gsst.errors import GsstError
from gsst.io.cameras import load_cameras, save_cameras
from gsst.io.images import save_png
from gsst.io.splats import DoesNotFit, check_fits, check_format, load, save, split_name
from gsst.jobs.outputs import Claim, Conflict, Files, Rerun, Vouch, claimed
from gsst.jobs.result import Context, Result
from gsst.pictures.video import find_ffmpeg
from gsst.profiling import profiled
from gsst.run.digest import Fingerprint, digest
from gsst.run.driver import Watcher
from gsst.run.outputs import check_outputs, check_room
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.settings import Keywords, check_value, fill, pick
from gsst.viewer.frames import write_tour
from gsst.viewer.live import LiveView

logger = logging.getLogger("gsst")

# What follows the output's stem in the name of each file beside it.
PICTURE, VIEWS, CAMERAS, RECORD = ".png", ".views.png", ".cameras.json", ".json"
CHECKPOINT = ".resume.safetensors"


@dataclass(frozen=True)
class Destination:
    output: Path
    rerun: Rerun = field(default_factory=Rerun)
    video: Path | None = None
    view: bool = False
    port: int = 8080
    compatible: bool = False  # see gsst.save

    def __post_init__(self) -> None:
        check_format(self.output)
        check_value("compatible", self.compatible, bool)
        check_value("port", self.port, int, 0, 65535)
        if self.video and self.video.suffix.lower() != ".mp4":
            raise GsstError(f"The video {self.video} must end in .mp4.")
        if self.video:
            find_ffmpeg()
        if self.view and find_spec("viser") is None:
            raise GsstError("--view needs the viser package: pip install viser")

    @staticmethod
    def of(given: Keywords) -> "Destination | None":
        if given.get("output") is not None:
            return fill(Destination, given)
        for name in pick(Destination, given).keys() - {"output"}:
            raise GsstError(f"{name} needs an output.")
        return None

    def beside(self, ending: str) -> Path:
        return self.output.with_name(split_name(self.output)[0] + ending)

    @property
    def files(self) -> Files:
        beside, record = tuple(map(self.beside, (PICTURE, VIEWS, CAMERAS))), self.beside(RECORD)
        return Files(self.output, beside, self.beside(CHECKPOINT), record, record)

    def protect(self, *inputs: Path | None) -> None:
        """Refuses to replace any of these, even with `force`."""
        check_outputs(filter(None, [*self.files.all(), self.video]), inputs, force=True)


def produce(
    destination: Destination,
    context: Context,
    inputs: Sequence[Path | None],
    fingerprint: Callable[[], Fingerprint],
    make: Callable[["SceneOutput"], Result],
    *,
    vouch: Vouch | None = None,
    is_stage: bool = False,
) -> Result:
    """Calls `make` under the output's lock, unless the result is done. A stage is a part of another job."""
    destination.protect(*inputs)
    video, rerun = destination.video, destination.rerun
    with ExitStack() as pages:
        with claimed(destination.files, rerun, inputs, fingerprint, vouch, wait=is_stage) as claim:
            output, is_done = SceneOutput(destination, claim, pages), claim.state == "done"
            has_video = is_done and video and video.is_file() and claim.record.get("video") == digest(video)
            check_outputs([video] if video and not has_video else [], force=rerun.force)
            if is_done:
                logger.info(f"{destination.output} is finished already.")
                result = Result(
                    load(destination.output), load_cameras(destination.beside(CAMERAS)), claim.record
                )
            else:
                claim.fingerprint  # noqa: B018  # now, as an input may change during the work
                result = make(output)
            if video and not has_video:
                write_tour(result.splats.to(context.device), result.cameras, video)
                claim.amend(video=digest(video))
                logger.info(f"Wrote {video}.")
        if output.live and not is_stage and sys.stdin and sys.stdin.isatty():
            output.live.update(result.splats, "Finished")
            logger.info("The view stays open until Ctrl-C.")
            output.live.wait()
    return result


@dataclass
class SceneOutput:
    """A destination that this run has claimed."""

    destination: Destination
    claim: Claim
    pages: ExitStack
    live: LiveView | None = None

    def check_holds(self, splats: Splats, state_bytes: int, count: int) -> None:
        """The format and disk must hold `count` Gaussians like `splats`, and the disk two checkpoints."""
        path, checkpoint = self.destination.output, self.claim.files.checkpoint
        check_fits(splats, path, compatible=self.destination.compatible)
        plain = sum(tensor[0].nbytes for tensor in splats.tensors().values()) * count
        held = checkpoint.stat().st_size if self.claim.state == "resumable" else 0
        check_room(path, plain // (1 if split_name(path)[1] == ".ply" else 3) + 2 * state_bytes - held)

    def watching(self, watcher: Watcher, before: Splats, cameras: Cameras) -> Watcher:
        if not self.destination.view:
            return watcher
        self.live = live = self.pages.enter_context(LiveView(before, cameras, port=self.destination.port))
        logger.info(f"Watch the run at {live.url}")
        return replace(watcher, on_look=live.follow)

    @profiled("write files")
    def write(self, result: Result, pictures: Mapping[str, Image.Image]) -> None:
        """The splat, its cameras and record, and `pictures` under their endings."""
        place = self.destination
        try:
            is_written = _commit(place, self.claim, result, pictures)
        except (Conflict, DoesNotFit) as error:
            extension = split_name(place.output)[1] if isinstance(error, Conflict) else ".ply"
            spare = Destination(
                place.beside(f"-{digest(result.splats)[:8]}{extension}"), compatible=place.compatible
            )
            with claimed(spare.files, Rerun(force=True), [], lambda: self.claim.fingerprint) as claim:
                _commit(spare, claim, result, pictures)
            cause = (
                error if isinstance(error, Conflict) else f"The scene outgrew the format of {place.output}."
            )
            raise GsstError(f"{cause} The result is in {spare.output} instead.") from error
        if is_written:
            what = "Wrote" if result.record["finished"] else "Wrote the result so far to"
            logger.info(f"{what} {place.output}, with its picture {place.beside(PICTURE)}.")
        else:
            logger.info(f"The earlier {place.output} stays until this run has finished.")


def _commit(place: Destination, claim: Claim, result: Result, pictures: Mapping[str, Image.Image]) -> bool:
    def write(folder: Path) -> None:
        save(result.splats, folder / place.output.name, compatible=place.compatible)
        save_cameras(result.cameras, folder / place.beside(CAMERAS).name)
        for ending, picture in pictures.items():
            save_png(picture, folder / place.beside(ending).name)

    try:
        return claim.commit(result.record, write)
    except (Conflict, DoesNotFit):
        raise
    except (GsstError, OSError) as error:
        reason = getattr(error.__cause__ or error, "strerror", None) or error
        raise GsstError(f"Cannot write {place.output}: {reason}. No earlier file was changed.") from error
