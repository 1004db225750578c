"""The views that a run trains on, and the part of each that shows something to paint."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gsst.errors import GsstError
from gsst.gast.colors import Palette
from gsst.gast.features import CELL
from gsst.gast.frame import MEDIAN_DEPTH
from gsst.gast.regions import Region, describe, render_regions
from gsst.gast.schedule import Level
from gsst.gast.sightings import Sightings
from gsst.gast.structure import salience
from gsst.gast.tones import brightness
from gsst.profiling import profiled
from gsst.scene.area import ORDINARY_AREA, area_in_views, even_order
from gsst.scene.cameras import Cameras
from gsst.scene.render import Rendering, render
from gsst.scene.sky import find_sky
from gsst.scene.splats import Splats

_SURVEY_SIDE = 252
_PALETTE_VIEWS = 24  # for each region
_PROBE_VIEWS, _VIEWS_PER_AREA, _MOST_VIEWS = 48, 20, 1280  # how many it takes to see every part well
_SKY_INTEREST = 0.05  # beside the subject's
_PLAIN_INTEREST = 0.2  # beside that of fine detail
_COVERED = 0.1  # the least share of a pixel that counts
_SPOT = 8  # pixels of the survey across one cell of a view's `interest`
_MARGIN_CELLS = 1  # around the covered part, for outlines to move in
_SIZE_CELLS = 2  # crops come in few sizes, since convolution libraries plan anew for each


@dataclass(frozen=True)
class View:
    index: int  # among the cameras
    bounds: tuple[float, float, float, float]  # left, top, right and bottom of what is painted, in 0..1
    interest: Tensor  # [regions, h, w] on the CPU: the painted area, counted more where it has detail


@dataclass(frozen=True)
class Survey:
    views: list[View]
    palettes: list[Palette]  # of each region
    probes: Cameras  # enough to see every part; the views come first
    sightings: Sightings
    sky: Tensor | None  # [N] which Gaussians are sky
    area: float  # in views

    def layers(self) -> list[Tensor]:
        """[N] each: the Gaussians that share one budget. A sky fills the view, and would take it all."""
        return [torch.ones_like(self.sightings.largest) > 0] if self.sky is None else [~self.sky, self.sky]


@torch.no_grad()
@profiled("survey views")
def survey(
    splats: Splats,
    region_shares: Tensor,
    regions: list[Region | None],
    cameras: Cameras,
    near: float,
    wanted: int,
) -> Survey:
    """Finds up to `wanted` views that show a region, and more only while some region has not been seen."""
    area = area_in_views(splats, cameras)
    enough = min(max(round(_VIEWS_PER_AREA * area), _PROBE_VIEWS), _MOST_VIEWS)
    order = np.random.default_rng(0).permutation(len(cameras)).tolist()
    if area > ORDINARY_AREA:  # Chance would leave parts out, and favour those where the cameras crowd.
        order = list(dict.fromkeys([*even_order(cameras, MEDIAN_DEPTH, enough), *order]))
        wanted = min(wanted, enough)
    sky = find_sky(splats)
    # The subject gives the palette, unless a region was put on the sky itself.
    apart = sky is not None and bool((region_shares[~sky].sum(dim=0) > 0.02 * region_shares.sum(dim=0)).all())
    subject = (splats[~sky], region_shares[~sky]) if sky is not None and apart else None

    views: list[View] = []
    samples: list[list[Tensor]] = [[] for _ in regions]
    for index in order:
        camera = cameras[index].resized(_SURVEY_SIDE)
        image, shares = _shares_in(splats, region_shares, camera, near)
        own, own_shares = _shares_in(*subject, camera, near) if subject else (image, shares)
        seen = own_shares.flatten(0, 1).any(dim=0).tolist()
        is_news = any(shown and not found for shown, found in zip(seen, samples, strict=True))
        if not is_news and (not shares.any() or len(views) >= wanted):
            continue
        colors = (own.color[0] / own.alpha[0, ..., None]).clamp(0, 1)
        for share, shown, found in zip(own_shares.unbind(dim=-1), seen, samples, strict=True):
            if shown and len(found) < _PALETTE_VIEWS:
                found.append(torch.cat([colors, share[..., None]], dim=-1)[share > 0].cpu())
        interest = _interest(image.color[0], own_shares.maximum(_SKY_INTEREST * shares))
        views.append(View(index, _bounds(shares.any(dim=-1)), interest))
        if len(views) >= wanted and all(samples):
            break
    for region, found in zip(regions, samples, strict=True):
        if not found:
            raise GsstError(f"No camera sees {describe(region)}. Move the region, or give other cameras.")
    pixels = [torch.cat(found) for found in samples]
    palettes = [Palette.of(rows[:, :3], rows[:, 3]) for rows in pixels]
    probes = cameras[list(dict.fromkeys([*(view.index for view in views), *order]))[:enough]]
    return Survey(views, palettes, probes, Sightings.of(splats, probes, len(views), near), sky, area)


def _shares_in(
    splats: Splats, region_shares: Tensor, camera: Cameras, near: float
) -> tuple[Rendering, Tensor]:
    """A view, and [H, W, regions] how much of each pixel each region covers."""
    image = render(splats, camera, near=near)
    whole = region_shares.shape[1] == 1 and bool((region_shares == 1).all())
    shares = image.alpha[0, ..., None] if whole else render_regions(splats, region_shares, camera, near)
    return image, torch.where(shares > _COVERED, shares, 0)


def crop_cameras(cameras: Cameras, views: list[View], level: Level) -> Cameras:
    """A camera for each view that frames only what is painted, so that empty space costs nothing."""
    cameras = cameras[[view.index for view in views]].resized(level.long_side)
    cell = CELL * level.shrink
    corners, sizes = [], []
    for view, (width, height) in zip(views, cameras.sizes, strict=True):
        left, width = _crop(*view.bounds[0::2], width, cell)
        top, height = _crop(*view.bounds[1::2], height, cell)
        corners.append((left, top))
        sizes.append((width, height))
    Ks = cameras.Ks.clone()
    Ks[:, :2, 2] -= Ks.new_tensor(corners)
    return replace(cameras, Ks=Ks, sizes=tuple(sizes))


def cell_weights(shares: Tensor, level: Level) -> Tensor:
    """[regions, positions] from shares [H, W, regions]: 0 for background, 1 from half covered."""
    cells = functional.avg_pool2d(shares.permute(2, 0, 1), CELL * level.shrink).flatten(1)
    return torch.where(cells > _COVERED, (2 * cells).clamp(max=1), 0)


def _crop(low: float, high: float, pixels: int, cell: int) -> tuple[int, int]:
    """The start and length of a crop along one side. The network needs a few cells, even of a thin view."""
    step = _SIZE_CELLS * cell
    needed = (high - low) * pixels + 2 * _MARGIN_CELLS * cell
    length = max(min(step * int(np.ceil(needed / step)), pixels), step)
    start = round(((low + high) * pixels - length) / 2)
    return max(0, min(start, pixels - length)), length


def _bounds(covered: Tensor) -> tuple[float, float, float, float]:
    height, width = covered.shape
    pixels = covered.nonzero()
    (top, left), (bottom, right) = pixels.amin(dim=0).tolist(), pixels.amax(dim=0).tolist()
    return left / width, top / height, (right + 1) / width, (bottom + 1) / height


def _interest(color: Tensor, shares: Tensor) -> Tensor:
    wanted = shares * (_PLAIN_INTEREST + salience(brightness(color.clamp(0, 1)).sqrt()))[..., None]
    size = -(-shares.shape[0] // _SPOT), -(-shares.shape[1] // _SPOT)
    return functional.adaptive_avg_pool2d(wanted.permute(2, 0, 1), size).cpu()
