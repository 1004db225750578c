"""Opens a capture: a folder with poses, a folder of photos, or a video."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gsst.errors import GsstError
from gsst.io.capture import Capture, has_poses, load_capture
from gsst.io.images.masks import find_masks
from gsst.io.images.photos import list_photos
from gsst.io.images.video import is_video
from gsst.io.splats import find_splat_file
from gsst.profiling import profiled
from gsst.reconstruct.poses import SMALLEST_SIDE, find_poses, name_of
from gsst.reconstruct.settings import FEWEST_PHOTOS, ReconstructSettings
from gsst.run.digest import digest

logger = logging.getLogger("gsst")

_MOST_NAMED = 10


def is_capture(path: Path) -> bool:
    """A folder that holds a splat is that splat, whatever else it holds."""
    return find_splat_file(path) is None if path.is_dir() else is_video(path)


@dataclass(frozen=True, eq=False)
class Posed:
    capture: Capture
    unregistered: list[str]  # the pictures for which COLMAP, if it was asked, found no pose
    fingerprint: str  # of the photos' and masks' bytes, the cameras and the points

    @property
    def sources(self) -> list[Path | None]:
        return [self.capture.source, *self.capture.photos, *self.capture.masks]

    def facts(self) -> dict[str, Any]:
        """For the run record."""
        capture, count = self.capture, len(self.capture.photos)
        return {
            "photos": {"given": count + len(self.unregistered), "posed": count},
            "unregistered": self.unregistered,
            "masks": sum(map(bool, capture.masks)),
            "offset": capture.offset and list(capture.offset),
        }


@profiled("open capture")
def open_capture(
    path: Path, cameras: str | Path | None, settings: ReconstructSettings, keep_in: Path
) -> Posed:
    """`cameras` names the photos' poses; "none" has them found anew even if the capture holds some.

    Poses that have to be found are kept in a folder within `keep_in`, where later runs find them.
    """
    if not path.exists():
        raise GsstError(f"The capture {path} does not exist.")
    unregistered: list[str] = []
    if cameras is None and (has_poses(path) or path.suffix == ".json"):
        capture = load_capture(path, with_masks=settings.masks)
    elif cameras is None or cameras == "none":
        capture, unregistered = _with_poses(path, settings, keep_in)
    elif path.is_dir():
        capture = load_capture(cameras, photos=_photo_folder(path), with_masks=settings.masks)
    else:
        raise GsstError(f"--cameras gives poses to a folder of photos, which {path} is not. Leave it out.")
    _check_enough(len(capture.photos), path)
    contents = [capture.photos, capture.cameras, capture.lenses, capture.points, capture.colors]
    if capture.masks:
        logger.info(f"Ignoring what is black in the masks of {sum(map(bool, capture.masks))} photos.")
    if capture.offset:
        offset = ", ".join(f"{part:.0f}" for part in capture.offset)
        logger.info(f"The poses lie far from the origin, so the splat's origin is at their ({offset}).")
    # Each joins only where there is one, so that other captures match their checkpoints of any release.
    return Posed(capture, unregistered, digest([*contents, *filter(None, [capture.masks, capture.offset])]))


def split_views(origins: list[int], holdout: int) -> tuple[list[int], list[int]]:
    """`origins` has the photo of each view. A panorama's faces are all trained on, or all held out."""
    held = set(range(0, max(origins) + 1, holdout)) if holdout else set()
    if (left := len(set(origins) - held)) < FEWEST_PHOTOS:
        raise GsstError(
            f"--holdout {holdout} leaves {left} of {left + len(held)} photos to train on. Leave it out."
        )
    trained = [view for view, photo in enumerate(origins) if photo not in held]
    return trained, [view for view, photo in enumerate(origins) if photo in held]


def _photo_folder(path: Path) -> Path:
    return path / "images" if (path / "images").is_dir() else path


def _with_poses(path: Path, settings: ReconstructSettings, keep_in: Path) -> tuple[Capture, list[str]]:
    """The capture that COLMAP makes of the pictures, and the names of those that it leaves out."""
    source: Path | list[Path] = path
    masks: tuple[Path | None, ...] = ()
    if path.is_dir():
        source = list_photos(_photo_folder(path), nested=_photo_folder(path) != path)
        _check_enough(len(source), path)
        masks = find_masks(source, [path]) if settings.masks else ()
    elif not is_video(path):
        raise GsstError(f"{path} is not a capture. Give a folder of photos, a COLMAP folder, or a video.")
    long_side = max(SMALLEST_SIDE, settings.resolution)
    key = digest([source, long_side, None if path.is_dir() else settings.frames, *masks])
    folder = keep_in / f"{path.resolve().stem}-poses-{key[:8]}"
    if folder.exists():
        logger.info(f"Using the poses found earlier, in {folder}.")
    else:
        find_poses(source, folder, settings.frames, long_side, masks)
    capture = load_capture(folder)
    posed = {photo.name for photo in capture.photos}
    names = [name_of(each, source) for each in list_photos(folder / "images") if each.name not in posed]
    if names:
        more = f", and {len(names) - _MOST_NAMED} more that the record lists" * (len(names) > _MOST_NAMED)
        logger.warning(f"These did not register, and are left out: {', '.join(names[:_MOST_NAMED])}{more}.")
    return capture, names


def _check_enough(count: int, path: Path) -> None:
    if not count:
        raise GsstError(f"{path} holds no splat and no photos.")
    if count < FEWEST_PHOTOS:
        raise GsstError(
            f"Reconstruction needs at least {FEWEST_PHOTOS} photos, and {path} has {count}. "
            "Take 20 or more, from different places."
        )
