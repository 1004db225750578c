"""Poses for photos or a video that have none, through COLMAP."""

import json
import logging
import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.cameras import load_cameras
from gsst.io.images import fitted_size, load_photo, load_photo_mask, photo_size, read_exif
from gsst.io.images.masks import check_mask_shape
from gsst.io.images.video import sharp_frames
from gsst.reconstruct.level import levelling_turn
from gsst.reconstruct.settings import FEWEST_PHOTOS
from gsst.run.atomic import locked

SMALLEST_SIDE = 1600  # COLMAP is shown pictures of this long side, if they have it and no more is asked for
_ADVICE = (
    "Walk around the subject in small steps, so that neighbouring pictures mostly overlap. Avoid blur, "
    "turning on the spot, and bare or shiny surfaces."
)

logger = logging.getLogger("gsst")


class _Picture(NamedTuple):
    name: str
    pixels: Tensor  # upright bytes
    camera: tuple[Any, ...] = ()  # pictures that agree in this and in size share intrinsics
    equivalent_focal: float | None = None  # in millimetres, for 35 mm film
    mask: np.ndarray | None = None  # upright bytes, of any size


def find_poses(
    source: Path | Sequence[Path],
    folder: Path,
    frames: int,
    long_side: int,
    masks: Sequence[Path | None] = (),
) -> None:
    """Makes `folder` a level COLMAP capture of a video or of photos. It appears whole or not at all."""
    if find_spec("pycolmap") is None:
        raise GsstError("Finding poses needs the pycolmap package: pip install pycolmap")
    is_video = isinstance(source, Path)
    pictures = (
        _frames(source, frames, long_side) if isinstance(source, Path) else _photos(source, masks, long_side)
    )
    with locked(folder, wait=True) as scratch:
        if folder.exists():  # Another run has just found them.
            return
        work = scratch / folder.name
        groups = _write_images(pictures, work, any(masks))
        count = sum(len(group["names"]) for group in groups)
        if count < FEWEST_PHOTOS:
            raise GsstError(
                f"Reconstruction needs at least {FEWEST_PHOTOS} frames, and {source} has {count}."
            )
        _run_colmap(
            "find_poses", folder=str(work), groups=groups, in_order=is_video, threads=torch.get_num_threads()
        )
        viewmats = load_cameras(work).viewmats if (work / "sparse").exists() else torch.empty(0, 4, 4)
        registered = len(viewmats)
        report = f"{registered} of {count} {'frames' if is_video else 'photos'} registered"
        if registered < max(FEWEST_PHOTOS, count / 4):
            advice = f"Raise --frames (now {frames}). {_ADVICE}" if is_video and count == frames else _ADVICE
            raise GsstError(f"The poses could not be found: only {report}. {advice}")
        if registered < 0.8 * count:
            logger.warning(f"Only {report}, so part of the scene may be missing. {_ADVICE}")
        else:
            logger.info(f"{report}.")
        turn = levelling_turn(viewmats[:, :3, :3].double().numpy())
        _run_colmap("turn_model", folder=str(work), rotation=turn.tolist())
        work.rename(folder)


def name_of(picture: Path, source: Path | Sequence[Path]) -> str:
    """What the user calls a picture that `find_poses` wrote."""
    number = int(picture.stem.partition("_")[0])
    return f"frame {number}" if isinstance(source, Path) else str(source[number])


def _frames(video: Path, count: int, long_side: int) -> Iterator[_Picture]:
    for frame in sharp_frames(video, count):
        size = fitted_size((frame.image.shape[1], frame.image.shape[0]), long_side)
        pixels = cv2.resize(frame.image.numpy(), size, interpolation=cv2.INTER_AREA)
        yield _Picture(f"{frame.number:07}", torch.from_numpy(pixels))


def _photos(paths: Sequence[Path], masks: Sequence[Path | None], long_side: int) -> Iterator[_Picture]:
    sizes = [fitted_size(photo_size(path, upright=True), long_side) for path in paths]
    for number, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        pixels = load_photo(path, upright=True, size=size)
        mask = None
        if masks and (mask_path := masks[number]):
            mask = load_photo_mask(mask_path, path)
            check_mask_shape(mask_path, (mask.shape[1], mask.shape[0]), size)
        exif = read_exif(path)[0]
        camera = exif.get(ExifTags.Base.Model), exif.get(ExifTags.Base.FocalLength)
        focal = exif.get(ExifTags.Base.FocalLengthIn35mmFilm)
        # The number keeps the photos' order, and tells apart those of one stem.
        stem = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in path.stem[:80])
        yield _Picture(
            f"{number:05}_{stem}", pixels, (str(camera),), focal if isinstance(focal, int) else None, mask
        )


def _write_images(pictures: Iterator[_Picture], folder: Path, with_masks: bool) -> list[dict[str, Any]]:
    """Returns the groups that gsst.reconstruct.colmap_worker takes."""
    for inner in ("images", "masks")[: 1 + with_masks]:
        (folder / inner).mkdir(parents=True)
    names = defaultdict(list)
    for picture in pictures:
        height, width, channels = picture.pixels.shape
        name = picture.name + (".png" if channels == 4 else ".jpg")
        Image.fromarray(picture.pixels.numpy()).save(folder / "images" / name, quality=97, subsampling=0)
        if with_masks:  # COLMAP skips a photo that has none.
            mask = np.full((1, 1), 255, np.uint8) if picture.mask is None else picture.mask
            used = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) == 255
            Image.fromarray(used).convert("L").save(folder / "masks" / f"{name}.png")
        prior = ""
        if picture.equivalent_focal:
            focal = picture.equivalent_focal * math.hypot(width, height) / math.hypot(36, 24)
            prior = f"{focal},{width / 2},{height / 2},0"
        names[prior, width, height, picture.camera].append(name)
    return [{"names": group, "prior": key[0]} for key, group in names.items()]


def _run_colmap(task: str, **job: Any) -> None:
    command = [sys.executable, "-P", str(Path(__file__).with_name("colmap_worker.py"))]
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile("w+") as request:
        json.dump(job | {"task": task}, request)
        request.seek(0)
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.PIPE, stderr=log, text=True
        ) as worker:
            try:
                for line in worker.stdout or ():
                    logger.info(line.rstrip())
            except BaseException:
                worker.kill()
                raise
        if worker.returncode:
            log.seek(0)
            last_words = b"".join(log.readlines()[-1:]).decode(errors="replace").strip()[:300]
            raise GsstError(
                f"COLMAP stopped with status {worker.returncode}: {last_words}\n"
                "Check free memory and disk, and that the official pycolmap is installed."
            )
