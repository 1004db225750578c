"""Resampling of pictures that are [H, W] or [H, W, C]."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional


def resize(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """To (width, height), without aliasing."""
    return _planar(picture, lambda x: functional.interpolate(x, size[::-1], mode="bilinear", antialias=True))


def shrink(picture: Tensor, factor: int) -> Tensor:
    """Means of squares of pixels. With factor 2 this is the paper's bilinear halving."""
    return _planar(picture, lambda x: functional.avg_pool2d(x, factor))


def blur(planes: Tensor, radius: int) -> Tensor:
    """Means over a square around each pixel of [..., H, W], as two matrix products."""
    down, across = (_box(side, radius, planes.device) for side in planes.shape[-2:])
    return down @ planes @ across.T


@lru_cache(maxsize=64)
def _box(side: int, radius: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # It outlives the caller's mode.
        places = torch.arange(side, device=device)
        near = ((places[:, None] - places).abs() <= radius).float()
        return near / near.sum(dim=1, keepdim=True)


def _planar(picture: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    if picture.ndim == 2:
        return change(picture[None, None]).squeeze((0, 1))
    return change(picture[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(0)
