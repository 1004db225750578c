"""A folder of masks, each named after the view that it is drawn on."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from torch import Tensor

from gsst.errors import GsstError
from gsst.io.images import load_mask
from gsst.io.images.photos import list_photos, match_by_name, match_by_order
from gsst.scene.cameras import Cameras


class MaskFolder(Mapping[int, Tensor]):
    """Masks by camera index. Each is read when it is asked for."""

    def __init__(self, folder: Path, cameras: Cameras) -> None:
        files = list_photos(folder, nested=True)
        names = cameras.names or [str(view) for view in range(len(cameras))]
        # COLMAP names a mask after the whole name of its photo, as in frame.jpg.png.
        self._files = match_by_name(names, files, folder) or match_by_name(
            [f"{name}.png" for name in names], files, folder
        )
        if not self._files and len(files) == len(names):
            self._files = match_by_order(names, files, folder)
        if not self._files:
            raise GsstError(
                f"No mask in {folder} is named after a view. Name them like the view {names[0]!r}."
            )
        if unused := sorted(set(files) - set(self._files.values())):
            logging.getLogger("gsst").warning(
                f"Skipping {len(unused)} of the masks, such as {unused[0]}, which are named after no view."
            )

    def __getitem__(self, view: int) -> Tensor:
        return load_mask(self._files[view])

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._files))

    def __len__(self) -> int:
        return len(self._files)
