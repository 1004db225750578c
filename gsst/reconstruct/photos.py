"""A capture's photos as training needs them: pinhole, at the working size, 8-bit, and read on demand."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gsst.io.capture import Capture
from gsst.io.images import fitted_size, load_photo, load_photo_mask
from gsst.reconstruct.lenses import Optics

READ_AHEAD = 8


class Shot(NamedTuple):
    pixels: Tensor  # uint8 [H, W, 3], or [H, W, 4] with colours times alpha
    mask: Tensor | None  # bool [H, W], true for the pixels to use


class PhotoStore:
    """`photos[view]` is the pixels of `photos.shot(view)`. `cameras` took them."""

    def __init__(self, capture: Capture, long_side: int, cache_bytes: int) -> None:
        cameras = capture.cameras
        self._paths, self._stored_sizes = capture.photos, cameras.sizes
        self._masks, self._upright = capture.masks, capture.upright
        self._optics = [
            Optics(lens, (K[0][0] / width, K[1][1] / height), (K[0][2] / width, K[1][2] / height))
            for lens, K, (width, height) in zip(
                capture.lenses, cameras.Ks.tolist(), cameras.sizes, strict=True
            )
        ]
        self._zooms = {optics: optics.zoom() for optics in dict.fromkeys(self._optics)}
        Ks = cameras.Ks.clone()
        Ks[:, :2, :2] *= torch.tensor([self._zooms[optics] for optics in self._optics])[:, None, None]
        self.cameras = replace(cameras, Ks=Ks).with_sizes(
            [fitted_size(size, long_side) for size in cameras.sizes]
        )

        # Photos come in a new random order each round, so the first ones kept are as good as any others.
        self._kept: dict[int, Shot] = {}
        self._room = cache_bytes
        self._coming: dict[int, Future[Shot]] = {}
        self._readers = ThreadPoolExecutor(min(READ_AHEAD, torch.get_num_threads()), "gsst photos")
        self._source_pixels = lru_cache(maxsize=6)(Optics.source_pixels)

    def __getitem__(self, view: int) -> Tensor:
        return self.shot(view).pixels

    def shot(self, view: int) -> Shot:
        if view in self._kept:
            return self._kept[view]
        shot = self._coming.pop(view).result() if view in self._coming else self._read(view)
        size = sum(part.nbytes for part in shot if part is not None)
        if size <= self._room:
            self._kept[view], self._room = shot, self._room - size
        return shot

    def read_ahead(self, views: Iterable[int]) -> None:
        for view in views:
            if view not in self._kept and view not in self._coming and len(self._coming) < READ_AHEAD:
                self._coming[view] = self._readers.submit(self._read, view)

    def _read(self, view: int) -> Shot:
        pixels = torch.from_numpy(self._as_pinhole(view, partial(self._premultiplied, view), cv2.INTER_CUBIC))
        if not (self._masks and (path := self._masks[view])):
            return Shot(pixels, None)
        used = self._as_pinhole(view, partial(_area_resized, load_photo_mask(path)), cv2.INTER_LINEAR)
        return Shot(pixels, torch.from_numpy(used == 255))  # A pixel that is masked in part is spoiled.

    def _as_pinhole(
        self, view: int, read: Callable[[tuple[int, int]], np.ndarray], method: int
    ) -> np.ndarray:
        """`read` gives the stored picture at any size."""
        size, optics = self.cameras.sizes[view], self._optics[view]
        if optics.is_pinhole:
            return read(size)
        # Warped at up to twice the working size, so that resampling twice does not blur.
        larger = min(self._stored_sizes[view], (2 * size[0], 2 * size[1]))
        x, y = self._source_pixels(optics, self._zooms[optics], larger)
        border = cv2.BORDER_WRAP if optics.is_face else cv2.BORDER_REPLICATE
        return _area_resized(
            cv2.remap(read(optics.source_size(larger)), x, y, method, borderMode=border), size
        )

    def _premultiplied(self, view: int, size: tuple[int, int]) -> np.ndarray:
        pixels = load_photo(self._paths[view], upright=self._upright, size=size).numpy()
        return cv2.cvtColor(pixels, cv2.COLOR_RGBA2mRGBA) if pixels.shape[2] == 4 else pixels


def _area_resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return pixels if size == pixels.shape[1::-1] else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def resized_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A pixel is used only if all that it covers are."""
    return torch.from_numpy(_area_resized(mask.numpy() * np.uint8(255), size) == 255)


def _sent(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def without_masked(image: Tensor, target: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Both [H, W, 3] pictures, black where the mask ignores them: they agree there, and give no gradient."""
    if mask is None:
        return image, target
    used = _sent(resized_mask(mask, (image.shape[1], image.shape[0])), image.device)[..., None]
    return image * used, target * used


def as_target(photo: Tensor, size: tuple[int, int], background: Tensor) -> Tensor:
    """The photo at `size`, over `background` [3] and on its device: bytes if it is opaque, else in 0..1."""
    photo = _sent(torch.from_numpy(_area_resized(photo.numpy(), size)), background.device)
    if photo.shape[2] == 3:
        return photo
    pixels = photo / 255
    return torch.addcmul(pixels[..., :3], 1 - pixels[..., 3:], background)
