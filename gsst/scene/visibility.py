"""What a set of cameras sees of a scene."""

import logging
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.sampling import sample_rows, spread_indices
from gsst.scene.sky import without_sky
from gsst.scene.splats import SH_DC, Splats

NEAR_SHARE = 0.2 / 30
"""The near plane over the median visible depth: Inria's 0.2, in a scene of the LLFF fern's size."""

SEEN_WEIGHT = 0.1
"""A Gaussian is seen if it supplies this much of one pixel's colour, summed over one view."""

_DEEPEST = 15  # times the foreground's depth, where most of the view is a far landscape
_PROBE_VIEWS = 8
_PROBE_SIDE = 128
_PROBE_POINTS = 4096
_BLIND = "The cameras do not see the scene: they are in another frame, or from another capture."
_REMEDY = "Give the cameras that the scene was trained with, or none, to have viewpoints chosen."


@dataclass(frozen=True)
class DepthRange:
    """Distances in the scene's own units."""

    median: float  # of the covered pixels
    near: float  # the near plane to render with


def weighted_quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    ordered, order = values.flatten().sort()
    sums = weights.flatten()[order].double().cumsum(0)
    return ordered[torch.searchsorted(sums, share * sums[-1]).clamp(max=len(sums) - 1)]


def depths_in_frame(points: Tensor, cameras: Cameras) -> Tensor:
    """[C, N] depth of each point in each view, or zero where it is outside the frame. Nothing hides it."""
    rows = cameras.Ks @ cameras.viewmats[:, :3]
    x, y, z = (rows[:, :, :3] @ points.T + rows[:, :, 3:]).unbind(1)
    width, height = points.new_tensor(cameras.sizes).T[:, :, None]
    return torch.where((x > 0) & (x < width * z) & (y > 0) & (y < height * z), z, 0)


def depth_range(splats: Splats, cameras: Cameras) -> DepthRange:
    """How far away the cameras see the scene, without its sky. Nothing then need depend on units."""
    splats = splats.map(Tensor.detach)
    subject, cameras = without_sky(splats), cameras.to(splats.device)
    median = _median_depth(subject, cameras)
    if median is None and subject is not splats:
        median = _median_depth(splats, cameras)
    if median is None:
        raise GsstError(f"{_BLIND} {_REMEDY}")
    return DepthRange(median, NEAR_SHARE * median)


def _median_depth(splats: Splats, cameras: Cameras) -> float | None:
    points = _probe_points(splats)
    aimed = _frame_counts(points, cameras)[0].nonzero()[:, 0].tolist() or range(len(cameras))
    probes = cameras[[aimed[index] for index in spread_indices(len(aimed), _PROBE_VIEWS)]]
    if not len(points) or not len(probes):
        raise GsstError("The scene has no Gaussians." if len(probes) else "There are no cameras.")

    guesses = depths_in_frame(points, probes)
    guesses = guesses[guesses > 0] if guesses.any() else torch.cdist(points, probes.centers)
    # Most of what a view along a street holds is far away and hidden.
    near = NEAR_SHARE * min(guesses.median().item(), _DEEPEST * guesses.quantile(0.01).item())
    images = [_probe(splats, probes[view], near) for view in range(len(probes))]
    depth, alpha = (torch.cat(parts) for parts in zip(*images, strict=True))
    if not alpha.any():
        return None
    nearest, median = (weighted_quantile(depth / alpha.clamp(min=1e-6), alpha, q).item() for q in (0.1, 0.5))
    return min(median, _DEEPEST * nearest)


def held_whole(splats: Splats, cameras: Cameras) -> Tensor:
    """[P, 3] points of an object that the cameras frame whole; none if the scene runs out of their frames."""
    points = _probe_points(without_sky(splats.map(Tensor.detach)))
    held = depths_in_frame(points, cameras[spread_indices(len(cameras), 64)].to(points.device)) > 0
    wide = held[held.float().mean(1) > 0.95]
    return points[wide.float().mean(0) > 0.9] if 3 * len(wide) >= len(held) else points[:0]


def view_weights(splats: Splats, camera: Cameras, near: float) -> Tensor:
    """[N] each Gaussian's blend weight summed over the pixels: a render's gradient in a plain colour."""
    with torch.enable_grad():
        grey = torch.zeros(len(splats), 1, 3, device=splats.device, requires_grad=True)
        image = render(replace(splats.map(Tensor.detach), sh=grey), camera.to(splats.device), near=near)
        return torch.autograd.grad(image.color.sum(), grey)[0][:, 0, 0] / SH_DC


def blend_weights(splats: Splats, cameras: Cameras) -> Tensor:
    """[N] how many pixels' worth of colour each Gaussian supplies in the view that shows most of it."""
    near = depth_range(splats, cameras).near
    largest = torch.zeros(len(splats), device=splats.device)
    for view in range(len(cameras)):
        largest = largest.maximum(view_weights(splats, cameras[view], near))
    return largest


def seen_by(splats: Splats, cameras: Cameras) -> Tensor:
    """[N] whether some view really shows each Gaussian, at the cameras' own sizes."""
    return blend_weights(splats, cameras) >= SEEN_WEIGHT


def check_cameras(splats: Splats, cameras: Cameras, *, strict: bool = False) -> Cameras:
    """The views that see the scene; GsstError if it is absent from all, or a mere speck.

    `strict` is for cameras that were found, not given: most of them must see it, and see a good part of it.
    """
    splats, on_device = splats.map(Tensor.detach), cameras.to(splats.device)
    # Any camera sees a sky, so only the subject can tell whether these are the scene's own.
    subject, near = without_sky(splats), depth_range(splats, cameras).near
    counts, share = _frame_counts(_probe_points(subject), on_device)
    aimed = counts.nonzero()[:, 0].tolist()
    if strict and (share < 0.3 or 2 * counts.count_nonzero() < len(cameras)):
        raise GsstError(f"{_BLIND} {_REMEDY}")

    # A view that holds none of the sampled centres may still see a corner of the scene, or one huge Gaussian.
    # Each is rendered to find out, on a thinner scene the more of them there are.
    doubtful = [] if strict and subject is splats else (counts == 0).nonzero()[:, 0].tolist()
    if doubtful:
        rows = max(10_000, 100_000_000 // len(doubtful))
        thinned = splats if rows >= len(splats) else splats[sample_rows(len(splats), rows)]
        counts[[view for view in doubtful if _probe(thinned, on_device[view], near)[1].any()]] = 1
    useful = counts.nonzero()[:, 0].tolist()
    aimed = useful if subject is splats or not aimed else aimed
    probes = [aimed[index] for index in spread_indices(len(aimed), _PROBE_VIEWS)]
    covered = max((_probe(subject, on_device[view], near)[1].mean().item() for view in probes), default=0.0)
    if covered < (0.02 if strict else 0.002):
        raise GsstError(f"{_BLIND} It covers only {covered:.2%} of a view. {_REMEDY}")
    if len(useful) < len(cameras):
        logging.getLogger("gsst").warning(
            f"Left out {len(cameras) - len(useful)} of {len(cameras)} cameras, which see nothing."
        )
    return cameras[useful]


def _probe_points(splats: Splats) -> Tensor:
    points = splats.means[sample_rows(len(splats), _PROBE_POINTS)]
    return points[points.isfinite().all(1)]


def _frame_counts(points: Tensor, cameras: Cameras) -> tuple[Tensor, float]:
    """[C] how many of the points each view holds, and the share of them that some view holds."""
    counts, held = [points.new_zeros(0, dtype=torch.long)], points.new_zeros(len(points), dtype=torch.bool)
    for start in range(0, len(cameras), 256):
        inside = depths_in_frame(points, cameras[start : start + 256]) > 0
        counts.append(inside.sum(1))
        held |= inside.any(0)
    return torch.cat(counts), held.float().mean().item()


def _probe(splats: Splats, camera: Cameras, near: float) -> tuple[Tensor, Tensor]:
    """Flattened depth and alpha of a small render."""
    image = render(splats, camera.resized(_PROBE_SIDE), near=near, sh_degree=0)
    return image.depth.flatten(), image.alpha.flatten()
