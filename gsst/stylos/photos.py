"""Photos, video frames and styles, scaled and cropped as the network reads them."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.images import Picture, Size, list_photos, load_image, photo_size
from gsst.io.images.photos import photo_at
from gsst.io.images.video import is_video, sharp_frames
from gsst.profiling import profiled
from gsst.scene.visibility import spread_indices
from gsst.stylos.config import PATCH
from gsst.stylos.settings import BEST_VIEWS, MOST_VIEWS, StylosSettings

_MOST_PIXELS = MOST_VIEWS * StylosSettings.resolution**2
_MOST_READERS = 8
# A photo this many times larger than its view is shrunk as it is read, which leaves no visible trace.
_OVERSAMPLING = 3
_LONGEST_STRIP = 32

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class Photos:
    """Views of one scene. The first anchors the world frame."""

    images: Tensor  # [V, H, W, 3], uint8 or floats in 0..1; H and W are multiples of 14
    names: tuple[str, ...] = ()


@profiled("load photos")
def load_photos(
    source: str | Path | Sequence[Picture],
    resolution: int = StylosSettings.resolution,
    frames: int | None = None,
    keep_aspect: bool = False,
) -> Photos:
    """From a folder of photos, a video, one photo, or a list of pictures. See `StylosSettings`."""
    StylosSettings(resolution=resolution, frames=frames, keep_aspect=keep_aspect)
    if isinstance(source, str | Path) and is_video(source):
        photos = _from_video(Path(source), resolution, frames or BEST_VIEWS, keep_aspect)
    else:
        pictures = _listed(Path(source).expanduser()) if isinstance(source, str | Path) else list(source)
        chosen = [pictures[index] for index in spread_indices(len(pictures), frames or len(pictures))]
        photos = _from_pictures(chosen, resolution, keep_aspect)
    if len(photos.images) > BEST_VIEWS:
        logger.warning(
            f"Using {len(photos.images)} views. The Stylos paper reports that quality falls above "
            f"{BEST_VIEWS}; --frames {BEST_VIEWS} takes that many, evenly spread."
        )
    return photos


def load_style(picture: Picture, resolution: int) -> Tensor:
    """uint8 [side, side, 3]: the picture's central square."""
    return _read(picture, _view_size(resolution))


def _listed(path: Path) -> Sequence[Picture]:
    if path.is_file() and photo_at(path) != path:
        raise GsstError(f"{path} is not a photo or a video, which Stylos starts from. For a splat, use GAST.")
    if not path.is_dir():
        return [path]
    photos = list_photos(path / "images", nested=True) if (path / "images").is_dir() else list_photos(path)
    if not photos:
        raise GsstError(f"{path} holds no photos. Give a folder of JPEG or PNG files, or a video file.")
    return photos


def _from_video(path: Path, resolution: int, count: int, keep_aspect: bool) -> Photos:
    size, images, names = None, [], []
    for number, frame in sharp_frames(path, count):
        size = size or _view_size(resolution, frame.shape[1] / frame.shape[0] if keep_aspect else 1, count)
        images.append(_cover(frame, size))
        names.append(f"{path.stem}_{number:06d}")
    return Photos(torch.stack(images), tuple(names))


def _from_pictures(pictures: Sequence[Picture], resolution: int, keep_aspect: bool) -> Photos:
    if not 1 <= len(pictures) <= MOST_VIEWS:
        raise GsstError(
            f"Stylos takes 1 to {MOST_VIEWS} views, and was given {len(pictures)}."
            + (f" Add --frames {BEST_VIEWS} to take that many, evenly spread." if pictures else "")
        )
    aspect = median_low(width / height for width, height in map(_size_of, pictures)) if keep_aspect else 1
    size = _view_size(resolution, aspect, len(pictures))
    with ThreadPoolExecutor(min(_MOST_READERS, torch.get_num_threads())) as readers:
        images = torch.stack(list(readers.map(lambda picture: _read(picture, size), pictures)))
    paths = [Path(picture) for picture in pictures if isinstance(picture, str | Path)]
    return Photos(images, tuple(path.name for path in paths) if len(paths) == len(pictures) else ())


def _view_size(resolution: int, aspect: float = 1, views: int = 1) -> Size:
    width, height = (
        max(1, round(resolution * min(1, share) / PATCH)) * PATCH for share in (aspect, 1 / aspect)
    )
    if views * width * height > _MOST_PIXELS:
        raise GsstError(
            f"{views} views of {width}x{height} pass the limit of {_MOST_PIXELS / 1e6:.0f} million pixels. "
            "Take fewer with --frames, or lower --resolution."
        )
    return width, height


def _size_of(picture: Picture) -> Size:
    if isinstance(picture, str | Path):
        return photo_size(picture, upright=True)
    height, width = load_image(picture).shape[:2]
    return width, height


def _read(picture: Picture, size: Size) -> Tensor:
    long_side = None
    if isinstance(picture, str | Path):
        width, height = _size_of(picture)
        long_side = round(_OVERSAMPLING * max(size[0] / width, size[1] / height) * max(width, height))
    return _cover(load_image(picture, long_side).mul(255).round_().byte(), size)


def _cover(pixels: Tensor, size: Size) -> Tensor:
    """Scales uint8 pixels to cover `size`, and crops the middle, with the rounding of the authors' code."""
    # Only the middle of a long strip is kept, so the rest need not be enlarged first.
    for axis in (0, 1):
        if (excess := pixels.shape[axis] - _LONGEST_STRIP * pixels.shape[1 - axis]) > 0:
            pixels = pixels.narrow(axis, excess // 2, pixels.shape[axis] - excess)
    image = Image.fromarray(pixels.numpy())
    factor = max(size[0] / image.width, size[1] / image.height)
    width, height = (max(kept, int(side * factor)) for kept, side in zip(size, image.size, strict=True))
    left, top = (width - size[0]) // 2, (height - size[1]) // 2
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    return torch.from_numpy(np.array(image.crop((left, top, left + size[0], top + size[1]))))
