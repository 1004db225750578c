"""Which Gaussians each style paints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from gsst.errors import GsstError
from gsst.gast.pictures import resize
from gsst.gast.settings import Box, Sphere
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import SH_DC, Splats

_MASK_SIDE = 1008  # masks are lifted onto Gaussians at this size, at most


@dataclass(frozen=True, eq=False)
class Masks:
    """A region drawn on views of the scene."""

    images: Mapping[int, Tensor]  # camera index -> [H, W] in 0..1, with that camera's shape at any size


Region = Box | Sphere | Masks


@dataclass(frozen=True)
class Regions:
    """The regions of a run, with the width of each one's feather, and the views that masks are drawn on."""

    regions: Sequence[Region | None]
    feathers: Sequence[float]
    cameras: Cameras
    near: float

    @profiled("regions")
    def shares(self, splats: Splats, world_means: Tensor) -> Tensor:
        """[N, regions] how far each Gaussian belongs to each region: 0 or 1, but within a feather.

        A region gets what earlier ones leave. The region None comes last, and takes all that is left.
        """
        shares = splats.means.new_zeros(len(splats), len(self.regions))
        left = splats.means.new_ones(len(splats))
        for index, region in sorted(enumerate(self.regions), key=lambda pair: pair[1] is None):
            inside: Tensor | float = 1.0
            if isinstance(region, Masks):
                inside = _under_masks(region, self.feathers[index], splats, self.cameras, self.near)
            elif region is not None:
                inside = _in_volume(region, self.feathers[index], world_means.double())
            shares[:, index] = left * inside
            left -= shares[:, index]
        return shares

    def check(self, shares: Tensor, world_means: Tensor) -> None:
        for region, holds_some in zip(self.regions, shares.any(dim=0).tolist(), strict=True):
            if not holds_some:
                raise GsstError(_why_empty(region, world_means, len(self.regions) > 1))


def describe(region: Region | None) -> str:
    match region:
        case Box(low, high):
            return f"the box from {_point(low)} to {_point(high)}"
        case Sphere(center, radius):
            return f"the sphere of radius {radius:g} around {_point(center)}"
        case Masks():
            return "the region under the masks"
    return "the rest of the scene"


def render_regions(
    splats: Splats, shares: Tensor, camera: Cameras, near: float, pair_count: Tensor | None = None
) -> Tensor:
    """[H, W, regions] how much of each pixel comes from each region. A render holds three regions."""
    parts = []
    for some in shares.split(3, dim=1):
        colors = functional.pad(some, (0, 3 - some.shape[1]))[:, None]
        marked = replace(splats, sh=(colors - 0.5) / SH_DC)
        parts.append(render(marked, camera, near=near, pair_count=pair_count))
    return torch.cat([part.color[0] for part in parts], dim=-1)[..., : shares.shape[1]]


def _faded(depths: Tensor, width: float) -> Tensor:
    """From 0 at a region's edge to 1 at `width` within it. Nothing outside the region is ever painted."""
    if not width:
        return (depths >= 0).float()
    share = (depths / width).clamp(0, 1).float()
    return share.square() * (3 - 2 * share)


def _in_volume(region: Box | Sphere, feather: float, means: Tensor) -> Tensor:
    if isinstance(region, Sphere):
        depths = region.radius - (means - means.new_tensor(region.center)).norm(dim=1)
    else:
        depths = (means - means.new_tensor(region.low)).minimum(means.new_tensor(region.high) - means).amin(1)
    # A box may be far larger than what it holds, so its size is that of its contents.
    return _faded(depths, feather and feather * max(float(depths.max()), 0))


def _under_masks(masks: Masks, feather: float, splats: Splats, cameras: Cameras, near: float) -> Tensor:
    """Gaussians that show more inside the masks than outside them.

    The gradient of a pixel with respect to a Gaussian's colour is its blend weight there, so one backward
    pass for each mask casts every vote, and hidden Gaussians get none.
    """
    probe = splats.sh.new_zeros(len(splats), 1, 3).requires_grad_()
    votes = torch.zeros_like(splats.means)
    for index, mask in masks.images.items():
        _check_mask(mask, index, cameras)
        camera = cameras[index].resized(min(max(mask.shape), _MASK_SIDE))
        mask = resize(mask.to("cpu", torch.float32), camera.sizes[0])
        ballots = torch.stack([mask, _faded_mask(mask, feather), torch.ones_like(mask)], dim=-1)
        with torch.enable_grad():
            color = render(replace(splats, sh=probe), camera, near=near).color[0]
        votes += torch.autograd.grad(color, probe, ballots.to(splats.device))[0][:, 0]
    inside, faded, shown = votes.unbind(dim=1)
    return torch.where(2 * inside > shown, faded / shown if feather else 1.0, 0.0)


def _faded_mask(mask: Tensor, feather: float) -> Tensor:
    inside = (mask > 0.5).byte()
    if inside.all():
        return mask
    depths = torch.from_numpy(cv2.distanceTransform(inside.numpy(), cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
    return _faded(depths, feather * float(depths.max()))


def _check_mask(mask: Tensor, index: int, cameras: Cameras) -> None:
    if not 0 <= index < len(cameras):
        raise GsstError(f"There is a mask for view {index}, but the views are 0 to {len(cameras) - 1}.")
    width, height = cameras.sizes[index]
    # Rounding may change either side of a resized picture by a pixel.
    if mask.ndim != 2 or abs(mask.shape[1] * height - mask.shape[0] * width) > max(
        width, height, *mask.shape
    ):
        name = cameras.names[index] if cameras.names else index
        raise GsstError(
            f"The mask for view {name} is {'x'.join(map(str, reversed(mask.shape)))}, but the view is "
            f"{width}x{height}. Draw the mask on that view, at any size of the same shape."
        )


def _why_empty(region: Region | None, means: Tensor, has_others: bool) -> str:
    if region is None:
        return "The regions hold every Gaussian, so nothing is left for the style that has no region."
    cause = f"No Gaussian is in {describe(region)}{' and in no earlier region' if has_others else ''}."
    if isinstance(region, Masks):
        return f"{cause} Masks are white where the style goes."
    low, high = means.amin(dim=0).tolist(), means.amax(dim=0).tolist()
    return f"{cause} The scene reaches from {_point(low)} to {_point(high)}."


def _point(coordinates: Sequence[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in coordinates)})"
