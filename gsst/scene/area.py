"""How much there is to paint, and which cameras cover it evenly."""

import torch
from torch import Tensor

from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.sampling import farthest_rows, sample_rows, spread_indices
from gsst.scene.sky import without_sky
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range, depths_in_frame

ORDINARY_AREA = 6.0
"""In views; up to here a preset's steps are enough. An object or a garden has about 1, and a room about 4."""

MOST_STEP_FACTOR = 16
_AREA_OF_A_PRESET = 4.0
_ONE_SUBJECT = 2.0  # Half of the cameras hold it.
_PROBE_VIEWS, _PROBE_SIDE, _PROBE_POINTS = 32, 48, 64
_NEAR_ENOUGH = 2.0  # times the distance of the view that found a spot


@torch.no_grad()
def area_in_views(splats: Splats, cameras: Cameras) -> float:
    """How many views it takes to show everything once: the cameras, over those that hold a typical spot."""
    subject, cameras = without_sky(splats), cameras.to(splats.device)
    depths = depth_range(splats, cameras)
    probes = cameras[spread_indices(len(cameras), _PROBE_VIEWS)].resized(_PROBE_SIDE)
    found = [_surface_points(subject, probes[view], depths.near) for view in range(len(probes))]
    points, distances = (torch.cat(parts) for parts in zip(*found, strict=True))
    if not len(points):
        return 1.0
    # A close-up's spot is also shown well enough by the ordinary views.
    limits, holders = _NEAR_ENOUGH * distances.clamp(min=depths.median), torch.zeros_like(distances)
    for start in range(0, len(cameras), 256):
        held = depths_in_frame(points, cameras[start : start + 256])
        holders += ((held > 0) & (held < limits)).sum(0)
    areas = len(cameras) / holders.clamp(min=1)
    if (shared := areas.quantile(0.1).item()) < _ONE_SUBJECT:
        return shared  # The rest is its background, however far that goes round.
    return areas.clamp(max=areas.quantile(0.8)).mean().item()  # A few stray cameras make no large place.


def step_factor(area: float) -> int:
    """How many times a preset's steps an area calls for, before the limit of MOST_STEP_FACTOR."""
    return 1 if area <= ORDINARY_AREA else round(area / _AREA_OF_A_PRESET)


def even_order(cameras: Cameras, depth: float, most: int) -> list[int]:
    """Up to `most` views, of which any first few cover the place evenly, however the cameras crowd."""
    eyes, forward = cameras.centers.cpu(), cameras.viewmats[:, 2, :3].cpu()
    return farthest_rows(torch.cat([eyes + depth * forward, 0.5 * depth * forward], 1), most)


def _surface_points(splats: Splats, camera: Cameras, near: float) -> tuple[Tensor, Tensor]:
    """[P, 3] some of the spots that a view shows, and [P] their depths."""
    image = render(splats, camera, near=near, inverse_depth=True, sh_degree=0)
    pixels = (image.alpha[0] > 0.5).nonzero()
    rows, columns = pixels[sample_rows(len(pixels), _PROBE_POINTS)].T
    depths = (image.alpha / image.depth)[0, rows, columns]
    rays = torch.stack([columns + 0.5, rows + 0.5, torch.ones_like(depths)], 1) @ camera.Ks[0].inverse().T
    return (depths[:, None] * rays - camera.viewmats[0, :3, 3]) @ camera.viewmats[0, :3, :3], depths
