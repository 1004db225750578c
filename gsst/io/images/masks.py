"""A capture's masks. Black marks what to ignore in a photo, as it does for COLMAP and nerfstudio."""

import logging
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

from gsst.errors import GsstError
from gsst.io.images.photos import list_photos, match_by_name, same_shape

_MASK_FOLDERS = ("masks", "mask", "masks_2", "masks_4", "masks_8")


def find_masks(
    photos: Sequence[Path], roots: Sequence[Path], named: Sequence[Path | None] = ()
) -> tuple[Path | None, ...]:
    """A mask or None for each photo, or nothing if none has one.

    `named` are the paths that a camera file gives. Without any, masks are sought in a folder in `roots`.
    """
    folder = next((root / name for root in roots for name in _MASK_FOLDERS if (root / name).is_dir()), None)
    if any(named):
        # nerfstudio keeps smaller copies in `masks_2` and so on, and captures are often shared with those.
        spares = _match(photos, folder) if folder and not all(m and m.is_file() for m in named) else {}
        for view, mask in enumerate(named):
            if mask and not mask.is_file() and view not in spares:
                raise GsstError(f"The mask {mask} does not exist. Put it there, or remove its mask_path.")
        return tuple(mask if not mask or mask.is_file() else spares[view] for view, mask in enumerate(named))
    if folder is None:
        return ()
    matches = _match(photos, folder)
    if len(matches) < len(photos):
        bare = next(photo for view, photo in enumerate(photos) if view not in matches)
        logging.getLogger("gsst").warning(
            f"{len(photos) - len(matches)} of {len(photos)} photos have no mask in {folder}, so all of each "
            f"is used. The mask of {bare.name} would be {bare.name}.png or {bare.stem}.png."
        )
    return tuple(matches.get(view) for view in range(len(photos))) if matches else ()


def check_mask_shape(mask: Path, size: tuple[int, int], photo: tuple[int, int]) -> None:
    if not (same_shape(size, photo) or same_shape(photo, size)):
        raise GsstError(
            f"The mask {mask} is {size[0]} x {size[1]} pixels and its photo is {photo[0]} x {photo[1]}. "
            "Give it the photo's shape, at any size."
        )


def _match(photos: Sequence[Path], folder: Path) -> dict[int, Path]:
    """COLMAP adds ".png" to a photo's whole name. Other tools put it in the place of the extension."""
    top = Path(commonpath([photo.absolute().parent for photo in photos]))
    names = [photo.absolute().relative_to(top).as_posix() for photo in photos]
    masks = list_photos(folder, nested=True)
    by_whole_name = match_by_name([f"{name}.png" for name in names], masks, folder)
    return match_by_name(names, masks, folder) | by_whole_name
