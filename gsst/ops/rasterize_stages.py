"""The rasterizer's two stages, of which its operators and gsst.compat are made.

Projection writes one record per camera and Gaussian (csrc/rasterize/conventions.h), and blending reads only
those, so each has its own backward pass.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gsst.ops.batching import is_transformed
from gsst.ops.rasterize_rules import FIELDS, Details, Layout
from gsst.profiling import profiled

__all__ = ["Arguments", "Details", "Layout", "Projected", "Rendering", "blend", "project"]

_ops = torch.ops.gsst
_ROOM_TO_GROW = 1.25  # for a view's tile pairs, from one render to the next


class Arguments(NamedTuple):
    """The operators' arguments, in order, then `pair_count`. docs/rasterizer.md gives shapes and meanings."""

    means: Tensor
    quats: Tensor | None
    scales: Tensor | None
    opacities: Tensor
    colors: Tensor
    viewmats: Tensor
    Ks: Tensor
    width: int
    height: int
    background: Tensor | None = None
    screen_offsets: Tensor | None = None
    sh_degree: int | None = None
    inverse_depth: bool = False
    antialiased: bool = False
    near: float = 0.01
    raw: bool = False  # scales are logarithms and opacities are logits
    sh_rest: Tensor | None = None  # with it, `colors` is the DC term alone
    covars: Tensor | None = None
    far: float | None = None
    eps2d: float = 0.3
    radius_clip: float = 0.0
    camera_model: str = "pinhole"
    absgrad: Tensor | None = None
    pair_count: Tensor | None = None  # an element of `pair_counts`; spares a GPU a wait on a known view


class Rendering(NamedTuple):
    color: Tensor  # [C, H, W, D]
    depth: Tensor  # [C, H, W] blended z or 1/z, not divided by alpha
    alpha: Tensor  # [C, H, W]


class Projected(NamedTuple):
    """All but the records are empty unless `Details` asked for them."""

    records: Tensor
    radii: Tensor
    centers: Tensor
    depths: Tensor

    def conics(self) -> Tensor:
        """[C, N, 3] the upper triangle of each inverse 2D covariance."""
        row, shear, column = (self._field(name) for name in ("row_precision", "shear", "column_precision"))
        return torch.stack([row, -row * shear, row * shear * shear + column], -1)

    def opacities(self) -> Tensor:
        """[C, N] as blended, which is after antialiasing has dimmed them."""
        return self._field("log_opacity").exp() * (self._field("z") > 0)

    def _field(self, name: str) -> Tensor:
        return self.records[..., FIELDS[name]]


def project(given: Arguments, details: int = Details.NONE) -> Projected:
    """With `Details.BOXES`, x and y take their gradient through `centers`, so pass that to `blend`."""
    shapes = (given.means, given.quats, given.scales, given.covars)
    scene = (*shapes, given.opacities, given.colors, given.sh_rest, given.viewmats, given.Ks)
    modes = (given.sh_degree, given.raw, given.inverse_depth, given.antialiased)
    optics = (given.eps2d, given.camera_model, given.near, given.far, given.radius_clip)
    with profiled("project"):
        return Projected(
            *_ops._project(*scene, given.screen_offsets, given.width, given.height, *modes, *optics, details)
        )


def blend(
    records: Tensor, given: Arguments, centers: Tensor | None = None, layout: int = Layout.SEPARATE
) -> Rendering:
    """`centers` [C, N, 2] is not read. It gets the gradient of the records' centres."""
    size = (given.width, given.height)
    # The lists' length depends on the data. A traced graph or a batch leaves them out, to keep its shapes
    # static, and then each blending pass makes its own.
    static = (
        torch.compiler.is_compiling() or is_transformed() or type(records) is not Tensor or records.is_meta
    )
    lists = (None, None) if static else _tile_lists(records.detach(), *size, given.pair_count)
    with profiled("blend"):
        images = _ops._blend(
            records, given.background, centers, given.absgrad, *lists, *size, given.colors.shape[-1], layout
        )
    return Rendering(*images[:3])


@profiled("tile lists")
def _tile_lists(records: Tensor, width: int, height: int, pair_count: Tensor | None) -> tuple[Tensor, Tensor]:
    """A count may be read before its copy has arrived. That is harmless, since it only sizes a buffer."""
    earlier = 0 if pair_count is None else int(pair_count)
    starts, pairs = _ops._bin(records, width, height, round(_ROOM_TO_GROW * earlier) or None)
    if pair_count is not None:
        pair_count.copy_(starts[-1], non_blocking=True)
    return starts, pairs
