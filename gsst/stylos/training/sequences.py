"""Finds the scenes and the styles in a user's folders."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gsst.errors import GsstError
from gsst.io.files import natural_key
from gsst.io.images.photos import list_photos

_FRAME_FOLDER = re.compile(r"images(_\d+)?")
_NOT_FRAMES = ("masks", "depths", "depth_masks")


@dataclass(frozen=True)
class FrameFolder:
    """One scene: frames in order of name. A large data set has too many to keep them listed."""

    folder: Path
    frame_folder: Path
    length: int

    @property
    def frames(self) -> list[Path]:
        return _frames(self.frame_folder)


@lru_cache(maxsize=256)
def _frames(folder: Path) -> list[Path]:
    return list_photos(folder)


def find_scenes(roots: Sequence[Path]) -> list[FrameFolder]:
    """Every folder, at any depth, that has frames: in `images` (CO3D), `images_N` (DL3DV) or itself."""
    _frames.cache_clear()
    scenes: dict[Path, FrameFolder] = {}
    for root in roots:
        if not root.is_dir():
            raise GsstError(f"The data folder {root} does not exist. Give a folder of frames, or of scenes.")
        found = {scene.frame_folder.resolve(): scene for scene in _scenes_in(root, set())}
        if not found:
            raise GsstError(f"{root} holds no frames. Give a folder of JPEG or PNG files, or of scenes.")
        scenes |= found
    return list(scenes.values())


def _scenes_in(folder: Path, visited: set[Path]) -> Iterator[FrameFolder]:
    if folder.resolve() in visited:  # Links can lead in a circle.
        return
    visited.add(folder.resolve())
    with os.scandir(folder) as entries:
        names = sorted((entry.name for entry in entries if entry.is_dir()), key=natural_key)
    for name in filter(_FRAME_FOLDER.fullmatch, names):
        if length := len(list_photos(folder / name)):
            yield FrameFolder(folder, folder / name, length)
            return
    if length := len(list_photos(folder)):
        yield FrameFolder(folder, folder, length)
    for name in names:
        if name not in _NOT_FRAMES and not name.startswith("."):
            yield from _scenes_in(folder / name, visited)
