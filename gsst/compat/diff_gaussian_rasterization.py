"""The classes of Inria's `diff_gaussian_rasterization`. docs/compat.md lists every difference."""

from typing import Any

import torch
from torch import Tensor

from gsst.compat.inria_camera import GaussianRasterizationSettings, intrinsics
from gsst.ops.rasterize_stages import Arguments, Details, Layout, blend, project

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer"]

_NEAR = 0.2


class GaussianRasterizer(torch.nn.Module):
    def __init__(self, raster_settings: GaussianRasterizationSettings) -> None:
        super().__init__()
        self.raster_settings = raster_settings

    @torch.no_grad()
    def markVisible(self, positions: Tensor) -> Tensor:
        """[N] whether each point is beyond the near plane."""
        forward = self.raster_settings.viewmatrix[:, 2]
        return (positions * forward[:3]).sum(-1) + forward[3] > _NEAR

    def forward(
        self,
        means3D: Tensor,  # [N, 3]
        means2D: Tensor | None,  # [N, 3] not read; it gets the screen gradient
        opacities: Tensor,  # [N, 1]
        shs: Tensor | None = None,  # [N, K, 3]
        colors_precomp: Tensor | None = None,  # [N, D]
        scales: Tensor | None = None,  # [N, 3]
        rotations: Tensor | None = None,  # [N, 4] wxyz
        cov3D_precomp: Tensor | None = None,  # [N, 6] upper triangles
        dc: Tensor | None = None,  # [N, 1, 3]; with it, `shs` holds only the higher harmonics
    ) -> tuple[Tensor, ...]:
        """Returns colour [D, H, W], radii [N] and, if `antialiasing` was given, inverse depth [1, H, W]."""
        settings = self.raster_settings
        harmonics, sh_rest = (shs, None) if dc is None else (dc, shs)
        colors = colors_precomp if harmonics is None else harmonics
        if colors is None or (harmonics is not None and colors_precomp is not None):
            raise ValueError("GaussianRasterizer: expected either shs or colors_precomp, and not both")
        if (scales is None, rotations is None) != (cov3D_precomp is not None,) * 2:
            raise ValueError("GaussianRasterizer: expected either cov3D_precomp, or scales and rotations")
        if colors_precomp is not None and colors_precomp.dim() != 2:
            shape = list(colors_precomp.shape)
            raise ValueError(f"GaussianRasterizer: expected colors_precomp to be [N, D], but got {shape}")
        if scales is not None and settings.scale_modifier != 1:
            scales = scales * settings.scale_modifier

        Ks = intrinsics(settings, uses_campos=harmonics is not None and settings.sh_degree > 0)
        given = Arguments(
            *(means3D, rotations, scales, opacities.flatten(), colors, settings.viewmatrix.T[None], Ks),
            width=int(settings.image_width),
            height=int(settings.image_height),
            background=settings.bg.flatten(),
            sh_degree=None if harmonics is None else settings.sh_degree,
            inverse_depth=True,
            antialiased=bool(settings.antialiasing),
            near=_NEAR,
            sh_rest=sh_rest,
            covars=cov3D_precomp,
        )
        records, radii, _, _ = project(given, Details.CIRCLES)
        color, inverse_depth, _ = blend(records, given, _centers(means2D, given), Layout.PLANAR)
        results = (color.squeeze(1), radii.squeeze(0), inverse_depth)
        return results[:2] if settings.antialiasing is None else results


def _centers(means2D: Tensor | None, given: Arguments) -> Tensor | None:
    if means2D is None or not means2D.requires_grad:
        return None
    if means2D.shape not in ((len(given.means), 3), (len(given.means), 2)):
        raise ValueError(f"GaussianRasterizer: expected means2D to be [N, 3], but got {list(means2D.shape)}")
    return _InPixels.apply(means2D, given.width, given.height)


class _InPixels(torch.autograd.Function):
    """`means2D` spans the image from -1 to 1, so its gradient is per half image. Its values are not read."""

    @staticmethod
    def forward(ctx: Any, means2D: Tensor, width: int, height: int) -> Tensor:
        ctx.shape, ctx.sides = means2D.shape, (width, height)
        return means2D.new_empty(1, len(means2D), 2)

    @staticmethod
    def backward(ctx: Any, by_pixels: Tensor) -> tuple[Tensor, None, None]:
        grad = by_pixels.new_zeros(ctx.shape)
        for axis, side in enumerate(ctx.sides):  # a column at a time, as torch is slow over rows of two
            grad[:, axis].add_(by_pixels[0, :, axis], alpha=side / 2)
        return grad, None, None
