"""The Gaussians that a reconstruction starts from."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.capture import Capture
from gsst.profiling import profiled
from gsst.reconstruct.photos import PhotoStore, Shot, resized_mask
from gsst.reconstruct.triangulate import triangulate
from gsst.scene.cameras import Cameras
from gsst.scene.splats import SH_DC, Splats
from gsst.scene.visibility import depths_in_frame, sample_rows, spread_indices

_FEWEST_POINTS = 100
_FILLED_VIEWS = 24
_MASKED_VIEWS = 96
_CELLS = 24  # along a photo's long side
_OPACITY = 0.5
_NARROWEST, _WIDEST = 0.001, 0.05  # of a Gaussian's distance from the cameras


@profiled("starting points")
def starting_splats(capture: Capture, photos: PhotoStore, views: Sequence[int], most: int) -> Splats:
    """Round Gaussians of degree 0 on the sparse points, and wherever a photo shows none of those."""
    cameras, points, colors = photos.cameras[views], capture.points, capture.colors
    rounding = 1e-6 * cameras.centers.abs().max() + 1e-12 * math.hypot(*capture.offset or ())
    if cameras.centers.std(0).max() <= rounding:
        raise GsstError("All the photos were taken from one spot, which gives no depth. Move between photos.")
    if points is None or colors is None or len(points) < _FEWEST_POINTS:
        points, colors = triangulate(capture, views)
    if capture.masks:
        shown = ~_always_masked(points.float(), photos, views)
        points, colors = points[shown], colors[shown]
    rows = sample_rows(len(points), most)
    points, colors = points[rows].float(), colors[rows]
    generator, guess = torch.Generator().manual_seed(0), _guess_depth(cameras)
    fills = [
        _fill_gaps(photos.shot(views[index]), cameras[index], points, guess, generator)
        for index in spread_indices(len(views), _FILLED_VIEWS)
    ]
    points = torch.cat([points, *(fill[0] for fill in fills)])
    colors = torch.cat([colors, *(fill[1] for fill in fills)])
    if len(points) < 4:
        cause = "masked (black marks what to ignore)" if capture.masks else "transparent"
        raise GsstError(f"The photos are wholly {cause}, so there is nothing to reconstruct.")
    rows = sample_rows(len(points), most)
    points, colors, count = points[rows], colors[rows], len(rows)

    reach = camera_distances(points, cameras)
    spacing = _nearest(points, points, 4)[0][:, 1:].mean(1)
    return Splats(
        points,
        torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        spacing.clamp(reach * _NARROWEST, reach * _WIDEST).log()[:, None].repeat(1, 3),
        torch.full((count,), _OPACITY).logit(),
        ((colors - 0.5) / SH_DC)[:, None],
    )


def camera_distances(points: Tensor, cameras: Cameras) -> Tensor:
    """[N] roughly how far each point is from the cameras that are close to it. It is never zero."""
    centers = cameras[spread_indices(len(cameras), 16)].centers.to(points.device)
    spread = centers.var(0).sum().sqrt()
    middle = centers.mean(0)  # cdist's fast form is only exact near the origin
    return torch.cdist(points - middle, centers - middle).amin(1).clamp(min=0.05 * spread)


def _guess_depth(cameras: Cameras) -> float:
    """How far off the cameras' axes meet, or some baselines if they do not."""
    centers, forwards = cameras.centers.double(), cameras.viewmats[:, 2, :3].double()
    centers = centers - centers.mean(0)
    across = torch.eye(3) - forwards[:, :, None] * forwards[:, None]
    focus = torch.linalg.pinv(across.sum(0), rtol=1e-3) @ (across @ centers[..., None]).sum(0)[:, 0]
    depth, spread = ((focus - centers) * forwards).sum(1).median(), centers.var(0).sum().sqrt()
    return float(depth if depth > spread / 2 else 5 * spread)


def _project(points: Tensor, camera: Cameras) -> tuple[Tensor, Tensor, Tensor]:
    """[N] whether the frame holds each point, and the pixel positions and depths of those that it does."""
    depths, viewmat = depths_in_frame(points, camera)[0], camera.viewmats[0]
    framed = depths > 0
    local = points[framed] @ viewmat[:3, :3].T + viewmat[:3, 3]
    return framed, (local @ camera.Ks[0].T)[:, :2] / depths[framed, None], depths[framed]


def _cells(pixels: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    return pixels[:, 1].long().clamp(0, size[1] - 1), pixels[:, 0].long().clamp(0, size[0] - 1)


def _always_masked(points: Tensor, photos: PhotoStore, views: Sequence[int]) -> Tensor:
    """[N] the points that photos show only under their masks. Training would never correct or remove them."""
    masked, shown = torch.zeros(2, len(points), dtype=torch.bool)
    for index in spread_indices(len(views), _MASKED_VIEWS):
        camera, mask = photos.cameras[views[index]], photos.shot(views[index]).mask
        framed, pixels, _ = _project(points, camera)
        used = torch.tensor(True) if mask is None else mask[_cells(pixels, camera.sizes[0])]
        shown[framed] |= used
        masked[framed] |= ~used
    return masked & ~shown


def _fill_gaps(
    shot: Shot, camera: Cameras, points: Tensor, guess: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """A coloured point for each cell of the photo that shows none, at the depth of the points around it."""
    camera = camera.resized(_CELLS)
    (width, height), K, viewmat = camera.sizes[0], camera.Ks[0], camera.viewmats[0]
    cells = (
        torch.from_numpy(cv2.resize(shot.pixels.numpy(), (width, height), interpolation=cv2.INTER_AREA)) / 255
    )
    alpha = cells[..., 3] if cells.shape[2] == 4 else torch.ones(height, width)
    _, pixels, depths = _project(points, camera)

    empty = alpha > 0.5
    if shot.mask is not None:
        empty &= resized_mask(shot.mask, (width, height))
    empty[_cells(pixels, (width, height))] = False
    gaps = empty.nonzero().flip(1) + torch.rand(int(empty.sum()), 2, generator=generator)
    if len(depths) >= 20 and len(gaps):
        gap_depths = depths[_nearest(gaps, pixels, 7)[1]].median(1).values
    else:
        gap_depths = guess * 2 ** (1.5 * torch.rand(len(gaps), generator=generator) - 0.75)
    local = torch.nn.functional.pad(gaps, (0, 1), value=1) @ torch.linalg.inv(K).T * gap_depths[:, None]
    return (local - viewmat[:3, 3]) @ viewmat[:3, :3], cells[..., :3][empty] / alpha[empty][:, None]


def _nearest(queries: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Distances and indices, [Q, count] each, through an exact k-d tree."""
    stored = np.ascontiguousarray(keys.numpy())
    tree = cv2.flann.Index(stored, {"algorithm": 4})
    indices, squares = tree.knnSearch(np.ascontiguousarray(queries.numpy()), count, params={})
    return torch.from_numpy(squares).sqrt(), torch.from_numpy(indices).long()
