"""For each query row, the key rows with the highest and the lowest cosine.

`torch.ops.gsst.cosine_match` does one search. To search the same keys again, or rows that are spread over
several maps, use `prepare_keys` and `match_prepared`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gsst.ops.derivatives import constant
from gsst.ops.dispatch import widened

Precision = Literal["exact", "half", "int8"]
# [N, C] features, or several [N, C_i] maps that stand for their concatenation along the channels.
Maps = Tensor | Sequence[Tensor]


@dataclass(frozen=True)
class PreparedKeys:
    """Keys ready to be searched. `packed` suits only the device that made it: prepare again elsewhere."""

    maps: list[Tensor]  # [M, C_i], sharing memory with the maps given
    packed: Tensor
    precision: Precision


def as_list(maps: Maps) -> list[Tensor]:
    return [maps] if isinstance(maps, Tensor) else list(maps)


def prepare_keys(maps: Maps, precision: Precision = "exact") -> PreparedKeys:
    """Scales, rounds and packs the keys once. They are constants from here on, and must not be changed."""
    constants = [each.detach() for each in as_list(maps)]
    return PreparedKeys(constants, torch.ops.gsst._pack_keys(constants, precision), precision)


def match_prepared(maps: Maps, keys: PreparedKeys, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The nearest and the farthest key of each row, as two int64 [N]. Ties go to the lowest index.

    Rows whose weight is zero are not searched, and get -1.
    """
    weights = None if weights is None else widened(weights)
    return torch.ops.gsst._match_packed(as_list(maps), keys.maps, keys.packed, keys.precision, weights)


def _index_pair(queries: Tensor) -> tuple[Tensor, Tensor]:
    nearest = queries.new_empty(queries.shape[0], dtype=torch.int64)
    return nearest, torch.empty_like(nearest)


@torch.library.register_fake("gsst::cosine_match")
def _(queries: Tensor, keys: Tensor, precision: str = "exact") -> tuple[Tensor, Tensor]:
    return _index_pair(queries)


@torch.library.register_fake("gsst::_match_packed")
def _(
    queries: list[Tensor], keys: list[Tensor], packed: Tensor, precision: str, weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    return _index_pair(queries[0])


@torch.library.register_fake("gsst::_pack_keys")
def _(keys: list[Tensor], precision: str) -> Tensor:
    # The layout, and so the size, is the back end's own.
    return keys[0].new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.uint8)


constant("cosine_match", "_pack_keys", "_match_packed")
