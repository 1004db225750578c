"""Sparse points for a capture that has poses but no points: SIFT matches between neighbouring photos."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.io.capture import Capture
from gsst.reconstruct.photos import PhotoStore, Shot
from gsst.scene.cameras import Cameras
from gsst.scene.visibility import spread_indices

_MOST_PAIRS = 64
_FEATURE_SIDE = 640
_FEATURES = 2000
_LARGEST_ERROR = 2e-3  # of reprojection, as a share of the photo's long side
_SMALLEST_ANGLE = 0.02  # between a point's two rays, in radians


def triangulate(capture: Capture, views: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Points [P, 3] and their colours [P, 3] in 0..1, from these views alone. There may be none."""
    photos = PhotoStore(capture, _FEATURE_SIDE, cache_bytes=0)
    cameras = photos.cameras[views]

    @lru_cache(maxsize=2 * _MOST_PAIRS)
    def features(index: int) -> tuple[Tensor, Tensor, Tensor]:
        return _features(photos.shot(views[index]))

    points, colors = [torch.empty(0, 3)], [torch.empty(0, 3)]
    for first, second in _pairs(cameras):
        (pixels, descriptors, seen), (other_pixels, other_descriptors, _) = features(first), features(second)
        if min(len(pixels), len(other_pixels)) < 2:
            continue
        cosines, nearest = (descriptors @ other_descriptors.T).topk(2)
        distinct = 1 - cosines[:, 0] < 0.8**2 * (1 - cosines[:, 1])  # Lowe's ratio test
        matches = torch.stack([pixels[distinct], other_pixels[nearest[distinct, 0]]])
        found, valid = _intersect(cameras[[first, second]], matches)
        points.append(found[valid])
        colors.append(seen[distinct][valid])
    return torch.cat(points), torch.cat(colors)


def _pairs(cameras: Cameras) -> list[tuple[int, int]]:
    """Evenly spread views, each with a close one that faces the same way. The closest gives poor depth."""
    centers, forwards = cameras.centers, cameras.viewmats[:, 2, :3]
    spread = centers.var(0).sum().sqrt()
    pairs = set()
    for view in spread_indices(len(cameras), _MOST_PAIRS):
        baselines = (centers - centers[view]).norm(dim=1) / spread
        apart = baselines + (forwards - forwards[view]).norm(dim=1)
        apart[(baselines < 1e-3) & (apart > 1)] = torch.inf  # the other faces of a panorama
        other = int(apart.argsort()[min(2 + len(cameras) // 40, len(cameras) - 1)])
        pairs.add((min(view, other), max(view, other)))
    return sorted(pairs)


def _features(shot: Shot) -> tuple[Tensor, Tensor, Tensor]:
    """Positions [F, 2] in the photo's pixels, unit descriptors [F, 128], and colours [F, 3]."""
    photo, mask = shot.pixels, None if shot.mask is None else shot.mask.byte().numpy()
    height, width = photo.shape[:2]
    sift = cv2.SIFT.create(_FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
    keypoints, histograms = sift.detectAndCompute(cv2.cvtColor(photo.numpy(), cv2.COLOR_RGB2GRAY), mask)
    if not keypoints:
        return torch.empty(0, 2), torch.empty(0, 128), torch.empty(0, 3)
    positions = np.array([keypoint.pt for keypoint in keypoints]) + 0.5
    # OpenCV's threads list the features in any order.
    order = np.lexsort((*histograms.T, *positions.T))
    pixels, descriptors = torch.from_numpy(positions[order]), torch.from_numpy(histograms[order])
    colors = photo[pixels[:, 1].long().clamp(max=height - 1), pixels[:, 0].long().clamp(max=width - 1), :3]
    return pixels, normalize(descriptors.sqrt(), dim=1), colors / 255


def _intersect(pair: Cameras, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Where the rays through `pixels` [2, M, 2] pass closest, and which of those points to trust."""
    viewmats, Ks, centers = pair.viewmats.double(), pair.Ks.double(), pair.centers.double()
    homogeneous = torch.nn.functional.pad(pixels, (0, 1), value=1)
    rays = normalize(homogeneous @ torch.linalg.inv(Ks).mT @ viewmats[:, :3, :3], dim=-1)
    cosine, along = (rays[0] * rays[1]).sum(-1), rays @ (centers[1] - centers[0])
    distances = torch.stack([along[0] - cosine * along[1], cosine * along[0] - along[1]]) / (1 - cosine**2)
    ends = centers[:, None] + distances[..., None] * rays
    error = Ks[0, 0, 0] * (ends[0] - ends[1]).norm(dim=-1) / distances.amin(0) / 2
    valid = (distances.amin(0) > 0) & (error < _LARGEST_ERROR * max(pair.sizes[0]))
    return ends.mean(0).float(), valid & (cosine < np.cos(_SMALLEST_ANGLE))
