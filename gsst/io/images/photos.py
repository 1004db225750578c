"""Finds photos, and pairs them with the names in a camera file."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from gsst.errors import GsstError
from gsst.io.files import natural_key, reading

_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".ppm", ".pgm"),
    *(".heic", ".heif", ".hif", ".jfif", ".jpe"),
)


def _is_photo(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def list_photos(folder: Path | str, *, nested: bool = False) -> list[Path]:
    """The photos in a folder, with "frame2" before "frame10". Hidden files are left out."""
    folder = Path(folder)
    with reading(folder, "a folder of photos"):
        photos = [path for path in folder.iterdir() if _is_photo(path.name) and path.is_file()]
        for inner in folder.iterdir() if nested else ():
            for parent, _, names in os.walk(inner) if inner.name[0] != "." else ():
                photos += [Path(parent, name) for name in names if _is_photo(name)]
    return sorted(photos, key=natural_key)


def find_pictures(paths: Sequence[Path]) -> list[Path]:
    """The pictures given, and those at any depth in the folders given."""
    pictures = []
    for path in paths:
        if not path.exists():
            raise GsstError(f"{path} does not exist. Give a picture, or a folder of them.")
        found = list_photos(path, nested=True) if path.is_dir() else [path]
        if not found:
            raise GsstError(f"{path} holds no pictures. Give a folder of JPEG or PNG files.")
        pictures += found
    return list(dict.fromkeys(pictures))


def photo_at(path: Path) -> Path | None:
    """The photo at this path, which may lack its extension."""
    candidates = [str(path)] if _is_photo(path.name) else [f"{path}{suffix}" for suffix in _SUFFIXES[:3]]
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def _stem(name: str) -> str:
    """Only a photo's extension is removed: "frame.001" is already a stem."""
    return (name.rpartition(".")[0] if name.lower().endswith(_SUFFIXES) else name).casefold()


def match_by_name(names: Sequence[str], photos: Sequence[Path], folder: Path) -> dict[int, Path]:
    """The photo of each view that has one: by name, else by stem, else by either without its folders."""
    keys: list[Callable[[str], str]] = [
        lambda name: name,
        _stem,
        lambda name: name.rpartition("/")[2],
        lambda name: _stem(name.rpartition("/")[2]),
    ]
    wanted = [name.replace("\\", "/") for name in names]
    free = {photo.relative_to(folder).as_posix(): photo for photo in photos}
    matches: dict[int, Path] = {}
    for key in keys:
        # A key that two views or two photos share says nothing.
        view_counts, photo_counts = Counter(map(key, wanted)), Counter(map(key, free))
        unique = {key(name): name for name in free if photo_counts[key(name)] == 1}
        for view, name in enumerate(wanted):
            if view not in matches and view_counts[key(name)] == 1 and key(name) in unique:
                matches[view] = free.pop(unique[key(name)])
    return matches


def match_by_order(names: Sequence[str], photos: Sequence[Path], folder: Path) -> dict[int, Path]:
    """Pairs as many renamed photos as there are views, in sorted order."""

    def pairs(key: Callable[[object], str | list[str | int]]) -> dict[int, Path]:
        views = sorted(range(len(names)), key=lambda view: key(names[view]))
        return dict(zip(views, sorted(photos, key=key), strict=True))

    if (matches := pairs(str)) != pairs(natural_key):
        raise GsstError(
            f"The photos in {folder} are not named as their cameras are (such as {names[0]!r}), and their "
            "order is ambiguous. Give them the cameras' names."
        )
    logging.getLogger("gsst").warning(
        "The photos in %s are not named as their cameras are; pairing them in sorted order.", folder
    )
    return matches


def same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether `size` is `other`, scaled and rounded."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= other[0] + other[1]
