"""The `meta` that gsplat's `rasterization` returns, and the screen gradients that its strategies read."""

from collections import UserDict
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gsst.compat.gsplat_tiles import TileLists, tile_lists
from gsst.ops.rasterize_stages import Projected


class _Deferred:
    def __init__(self, compute: Any) -> None:
        self.compute = compute


class Meta(UserDict[str, Any]):
    """A dictionary whose rarely read entries are worked out when they are first read."""

    def __getitem__(self, key: str) -> Any:
        if isinstance(value := self.data[key], _Deferred):
            with torch.enable_grad():  # an entry is differentiable if the render was
                value = self.data[key] = value.compute()
        return value

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def describe(
    projected: Projected, images_shape: torch.Size, packed: bool, width: int, height: int, tile_size: int
) -> tuple[Meta, Tensor | None]:
    """Also returns, if packed, the rows of the flattened [images, N] that the entries hold."""
    images, count = projected.depths.shape
    cameras = images_shape[-1]
    rows = projected.depths.detach().flatten().nonzero().squeeze(1) if packed else None

    def arranged(values: Tensor) -> Tensor:
        if rows is not None:
            return _take_rows(values, rows)
        return values if len(images_shape) == 1 else values.unflatten(0, images_shape)

    radii, means2d = arranged(projected.radii), arranged(projected.centers)
    columns, tile_rows = -(-width // tile_size), -(-height // tile_size)

    @cache
    def tiles() -> TileLists:
        geometry = (projected.centers.detach(), projected.radii, projected.depths.detach())
        return tile_lists(*geometry, tile_size, columns, tile_rows)

    def flatten_ids() -> Tensor:
        ids = tiles().row_of_pair
        return (ids if rows is None else torch.searchsorted(rows, ids)).int()

    ids: dict[str, Any] = dict.fromkeys(("batch_ids", "camera_ids", "gaussian_ids"))
    if rows is not None:
        ids["batch_ids"] = _Deferred(lambda: rows // (cameras * count))
        ids["camera_ids"] = _Deferred(lambda: rows // count % cameras)
        ids["gaussian_ids"] = rows.clone() if images == 1 else rows % count
    meta = Meta(
        **ids,
        radii=radii,
        means2d=means2d,
        depths=_Deferred(lambda: arranged(projected.depths)),
        conics=_Deferred(lambda: arranged(projected.conics())),
        opacities=_Deferred(lambda: arranged(projected.opacities())),
        tile_width=columns,
        tile_height=tile_rows,
        tiles_per_gauss=_Deferred(lambda: arranged(tiles().pairs_of_gaussian.int())),
        isect_ids=_Deferred(lambda: tiles().key_of_pair),
        flatten_ids=_Deferred(flatten_ids),
        isect_offsets=_Deferred(lambda: tiles().start_of_tile.int().view(*images_shape, tile_rows, columns)),
        width=width,
        height=height,
        tile_size=tile_size,
        n_batches=images_shape[:-1].numel(),
        n_cameras=cameras,
    )
    return meta, rows


def gradient_taps(
    means2d: Tensor, rows: Tensor | None, shape: torch.Size, absgrad: bool
) -> tuple[Tensor | None, Tensor | None]:
    """Blending's `centers` and `absgrad`, of `shape`, whose gradients become those of `means2d`."""
    if not means2d.requires_grad:
        return None, None
    if rows is None and not absgrad:
        return means2d.view(shape), None
    centers, absolute = _Taps.apply(means2d, rows, shape)
    return centers, absolute if absgrad else None


class _Taps(torch.autograd.Function):
    """Blending reads neither result, so the forward pass has nothing to unpack."""

    @staticmethod
    def forward(ctx: Any, means2d: Tensor, rows: Tensor | None, shape: torch.Size) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.means2d, ctx.rows = means2d, rows
        return means2d.new_zeros(()).expand(shape), means2d.new_zeros(()).expand(shape)

    @staticmethod
    def backward(ctx: Any, signed: Tensor, absolute: Tensor | None) -> tuple[Tensor, None, None]:
        def arranged(grad: Tensor) -> Tensor:
            return grad.reshape(ctx.means2d.shape) if ctx.rows is None else _take_rows(grad, ctx.rows)

        if absolute is not None:
            ctx.means2d.absgrad = arranged(absolute.detach()).contiguous()
        return arranged(signed), None, None


def _take_rows(values: Tensor, rows: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, rows)
