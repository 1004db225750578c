"""Tile lists in gsplat's form, for callers who read them. The kernels use tighter lists of their own."""

from typing import NamedTuple

import torch
from torch import Tensor

_DEPTH_BITS = 32


class TileLists(NamedTuple):
    """A pair is a Gaussian in one image, and a tile that its box overlaps. Pairs are sorted by key."""

    pairs_of_gaussian: Tensor  # [images, N]
    key_of_pair: Tensor  # the bits of the image, the tile and the float32 depth, from high to low
    row_of_pair: Tensor  # into the flattened [images, N]
    start_of_tile: Tensor  # [images, tiles] its first pair


def tile_lists(
    centers: Tensor, radii: Tensor, depths: Tensor, tile_size: int, columns: int, rows: int
) -> TileLists:
    """`centers` and `radii` are [images, N, 2], and `depths` is [images, N]; zeros where culled."""
    images, count = depths.shape
    grid = centers.new_tensor([columns, rows])
    first = ((centers - radii) / tile_size).floor().clamp(min=0).minimum(grid).long().flatten(0, 1)
    end = ((centers + radii) / tile_size).ceil().clamp(min=0).minimum(grid).long().flatten(0, 1)
    across, down = (end - first).unbind(-1)
    pairs = across * down

    owner = torch.repeat_interleave(pairs)
    place = torch.arange(len(owner), device=owner.device) - (pairs.cumsum(0) - pairs)[owner]
    tile = (first[owner, 1] + place // across[owner]) * columns + first[owner, 0] + place % across[owner]
    tile_bits = (columns * rows).bit_length()

    def key_of(image: Tensor, tile: Tensor) -> Tensor:
        return (image << tile_bits | tile) << _DEPTH_BITS

    depth_bits = depths.float().flatten().view(torch.int32)
    keys, order = (key_of(owner // count, tile) | depth_bits[owner]).sort(stable=True)
    all_images, all_tiles = (torch.arange(size, device=owner.device) for size in (images, columns * rows))
    starts = torch.searchsorted(keys, key_of(all_images[:, None], all_tiles))
    return TileLists(pairs.view(images, count), keys, owner[order], starts)
