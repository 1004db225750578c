"""Evenly spread sharp frames from a video, holding two frames in memory at a time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gsst.errors import GsstError

VIDEO_SUFFIXES = (
    ".3gp",
    ".avi",
    ".m2ts",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ogv",
    ".webm",
    ".wmv",
)
# Candidates come from the middle of a stretch, so that two chosen frames are never nearly the same moment.
_MIDDLE = 0.6
_MOST_CANDIDATES = 9
_SCORED_SIDE = 640

logger = logging.getLogger("gsst")


class VideoFrame(NamedTuple):
    number: int  # counted from 0
    image: Tensor  # uint8 [H, W, 3], upright, with square pixels


def is_video(path: str | Path) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES and not Path(path).is_dir()


def sharp_frames(path: str | Path, count: int) -> Iterator[VideoFrame]:
    """Cuts the video into `count` equal stretches and yields a sharp frame of each, in order.

    A video with fewer frames yields them all.
    """
    path = Path(path).expanduser()
    if count < 1:
        raise GsstError(f"Take at least one frame of {path}, not {count}.")
    total = _count_frames(path)
    count = min(count, total)
    with _opened(path) as video:
        decoded = 0
        for stretch in range(count):
            candidates = _candidates(stretch * total // count, (stretch + 1) * total // count)
            best, best_score = None, -1.0
            while decoded <= candidates[-1] and video.grab():
                if decoded in candidates and (image := video.retrieve()[1]) is not None:
                    score = _sharpness(image) if len(candidates) > 1 else 0.0
                    if score > best_score:
                        best, best_score = (decoded, image), score
                decoded += 1
            if best is None:
                # A video trimmed without re-encoding stores a few frames that it does not show.
                if stretch == 0 or decoded < total / 2:
                    raise _unreadable(path, f"only {decoded} of its {total} frames can be decoded")
                logger.warning(f"Only {decoded} of the {total} frames in {path} can be shown. Using those.")
                return
            yield VideoFrame(best[0], _displayed(best[1], video))


def _unreadable(path: Path, cause: str) -> GsstError:
    return GsstError(f"Cannot read the video {path}: {cause}. Copy it again, or export it as an H.264 MP4.")


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise GsstError(f"There is no video at {path}. Check the path.")
    # OpenCV's own complaints would bury our message.
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    cv2.utils.logging.setLogLevel(level)
    try:
        if not video.isOpened():
            raise _unreadable(path, "it is damaged, or its format is unknown")
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        yield video
    finally:
        video.release()


def _count_frames(path: Path) -> int:
    """Counts packets, without decoding. The header's count is a guess in some containers, or absent."""
    with _opened(path) as video:
        if _is_cut_mp4(path):
            raise _unreadable(path, "the file is cut short")
        listed = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        video.set(cv2.CAP_PROP_FORMAT, -1)
        total = sum(iter(video.grab, False))
    if total == 0:
        raise _unreadable(path, "it holds no frames")
    if total < 0.9 * listed:
        logger.warning(f"{path} lists {listed} frames but holds {total}. It may have been cut short.")
    return total


def _is_cut_mp4(path: Path) -> bool:
    """Whether the box that holds an MP4 or MOV file's frames runs past its end. The decoder would not say."""
    size, start = path.stat().st_size, 0
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16 and (start > 0 or header[4:8] == b"ftyp"):
            length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
            start += length
            if length < 8 or start > size or header[4:8] == b"mdat":
                return header[4:8] == b"mdat" and start > size
            file.seek(start)
    return False


def _candidates(start: int, stop: int) -> list[int]:
    """Frames to compare in one stretch."""
    margin = int((stop - start) * (1 - _MIDDLE) / 2 + 0.5)
    spread = np.linspace(start + margin, stop - 1 - margin, _MOST_CANDIDATES)
    return np.unique(spread.round().astype(int)).tolist()


def _sharpness(image: np.ndarray) -> float:
    """The spread of the Laplacian, at a size where sensor noise has averaged out."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    while max(grey.shape) > 2 * _SCORED_SIDE:
        grey = cv2.pyrDown(grey)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item())


def _displayed(image: np.ndarray, video: cv2.VideoCapture) -> Tensor:
    """OpenCV has turned the frame upright, but leaves anamorphic pixels squeezed."""
    wide, high = video.get(cv2.CAP_PROP_SAR_NUM), video.get(cv2.CAP_PROP_SAR_DEN)
    if wide > 0 and high > 0 and wide != high and 1 / 4 <= wide / high <= 4:
        turned = video.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        across, down = (1, wide / high) if turned else (wide / high, 1)
        image = cv2.resize(image, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
    return torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
