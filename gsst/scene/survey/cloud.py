"""A small stand-in for a scene, so that a survey of millions of Gaussians is quick."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.errors import GsstError
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.sampling import sample_rows
from gsst.scene.splats import Splats
from gsst.scene.visibility import depths_in_frame, view_weights
from gsst.scene.world import World

NEAR = 0.01
"""The near plane, in the cloud's units."""

_POINTS = 5000
_PROXY_GAUSSIANS = 16_000
_NEIGHBORS = 12
_TRACER_STEP = 6
_TRACER_OPACITY = 0.008  # twice the least that is blended
_TRACER_SEEN = 0.003  # the weight of a tracer that gets about a sixth of the light


@dataclass(frozen=True)
class Cloud:
    """On the CPU, in units that put half of the Gaussians within 1 of the origin.

    A trainer spends Gaussians where the cameras looked, so `points` are densest at the subject.
    """

    origin: Tensor  # [3] float64, in the scene
    unit: float  # in the scene
    points: Tensor  # [P, 3] without floaters and haze
    normals: Tensor  # [P, 3] of either sign; zero where the neighbourhood is not flat
    log_sizes: Tensor  # [P]
    brightness: Tensor  # [P]
    light: Tensor  # [3] towards the brighter side of small bumps; its length is a correlation
    proxy: Splats  # renders like the whole scene, at a small size
    counts: Tensor  # [len(proxy)] how many Gaussians each one stands for; 0 in the surroundings
    world: World

    def probe(self, cameras: Cameras) -> tuple[Tensor, Tensor]:
        """[C, H, W] surface depth (infinite where there is no surface) and alpha."""
        image = render(self.proxy, cameras, near=NEAR)
        return torch.where(image.alpha > 0.5, image.depth / image.alpha, torch.inf), image.alpha

    @property
    def tracer_shares(self) -> Tensor:
        """[T] how much of the scene each column of `visibility` stands for."""
        return normalize(self.counts[::_TRACER_STEP], p=1, dim=0)

    def visibility(self, cameras: Cameras) -> Tensor:
        """[C, T] how well each view shows each of a sample of the Gaussians, from 0 to 1.

        Most are too small to register in a probe. So a faint tracer of one pixel goes just in front of each,
        and its blend weight tells how much light gets there.
        """
        spots, rows = self.proxy[::_TRACER_STEP], []
        faint = torch.full_like(spots.opacity_logits, math.log(_TRACER_OPACITY))
        for view, eye in enumerate(cameras.centers):
            depths = 0.97 * (spots.means - eye) @ cameras.viewmats[view, 2, :3]
            log_pixel = (depths.clamp(min=NEAR) / cameras.Ks[view, 0, 0]).log()[:, None].expand(-1, 3)
            tracers = Splats(spots.means.lerp(eye, 0.03), spots.quats, log_pixel, faint, spots.sh)
            rows.append(
                view_weights(Splats.concatenate([self.proxy, tracers]), cameras[view], NEAR)[-len(spots) :]
            )
        inside = depths_in_frame(spots.means, cameras) > 0
        return (torch.stack(rows) / _TRACER_SEEN).clamp(max=1) * inside


def sample_cloud(splats: Splats, own: Tensor | None = None, most: int = _POINTS) -> Cloud:
    """Of the Gaussians that `own` [N] marks, or of all. The others are surroundings, in the proxy alone."""
    splats = splats.map(Tensor.detach)
    own = torch.ones_like(splats.opacity_logits, dtype=torch.bool) if own is None else own
    rows = own.nonzero()[:, 0]
    sample = splats[rows[sample_rows(len(rows), 4 * most)]].to("cpu")
    opacities = sample.opacity_logits.sigmoid()
    usable = sample.means.isfinite().all(1) & sample.log_scales.isfinite().all(1) & (opacities > 1 / 255)
    if not usable.any():
        raise GsstError(f"The scene has no {'visible ' if len(splats) else ''}Gaussians.")
    sample = sample[usable & (opacities >= min(0.2, opacities[usable].median().item()))]
    sample = sample[sample_rows(len(sample), most)]

    means, log_sizes = sample.means.double(), sample.log_scales.median(1).values
    origin = _geometric_median(means)
    # A handful of Gaussians may be larger than the distances between them.
    unit = max((means - origin).norm(dim=1).median().item(), log_sizes.double().median().exp().item(), 1e-30)
    points = ((means - origin) / unit).float()
    brightness = sample.base_colors.nan_to_num().clamp(0, 1).mean(1)
    spacing, neighbors = _neighbors(points)
    solid = spacing <= torch.maximum(0.2 * (1 + points.norm(dim=1)), 2 * spacing.median())
    bumps = (points - points[neighbors].mean(1)) / spacing[:, None].clamp(min=1e-6)
    glints = normalize(brightness - brightness[neighbors].mean(1), dim=0, eps=1e-2)
    light = math.sqrt(3) * glints @ bumps / bumps.norm().clamp(min=1e-2)
    facts = (points, _normals(points[neighbors]), log_sizes - math.log(unit), brightness)
    points, normals, log_sizes, brightness = (each[solid] for each in facts)
    proxy, counts = _thin_out(splats, own, origin, unit)
    return Cloud(origin, unit, points, normals, log_sizes, brightness, light, proxy, counts, splats.world)


def connected(points: Tensor, seeds: Tensor, cell: float) -> Tensor:
    """[P] the points that a chain of touching cubes, of side `cell`, joins to the seeds [P]."""
    strides = torch.tensor([1 << 40, 1 << 20, 1])
    keys, cubes = ((points / cell).floor().clamp(-5e5, 5e5).long() @ strides).unique(return_inverse=True)
    around = keys[:, None] + torch.cartesian_prod(*[torch.arange(-1, 2)] * 3) @ strides
    neighbors = torch.searchsorted(keys, around).clamp(max=len(keys) - 1)
    touching = keys[neighbors] == around
    joined = cubes[seeds].bincount(minlength=len(keys)) > 0
    while not torch.equal(joined, grown := (joined[neighbors] & touching).any(1)):
        joined = grown
    return joined[cubes]


def _geometric_median(points: Tensor) -> Tensor:
    """Unlike the median of each coordinate, it turns with the scene."""
    middle = points.median(0).values
    for _ in range(30):
        distances = (points - middle).norm(dim=1)
        weights = 1 / (distances + 0.01 * distances.median() + 1e-30)
        middle = weights @ points / weights.sum()
    return middle


def _neighbors(points: Tensor) -> tuple[Tensor, Tensor]:
    """[P] distance to the farthest of each point's neighbours, and [P, K] their rows."""
    count = min(_NEIGHBORS, len(points))
    nearest = [torch.cdist(part, points).topk(count, largest=False) for part in points.split(512)]
    return torch.cat([part.values[:, -1] for part in nearest]), torch.cat([part.indices for part in nearest])


def _normals(groups: Tensor) -> Tensor:
    """[P, 3] of the plane through each group of points [P, K, 3], or zero if there is none."""
    offsets = (groups - groups.mean(1, keepdim=True)).double()
    spreads, axes = torch.linalg.eigh(offsets.mT @ offsets)
    return (axes[:, :, 0] * (spreads[:, :1] < 0.3 * spreads[:, 1:2])).float()


def _thin_out(splats: Splats, own: Tensor, origin: Tensor, unit: float) -> tuple[Splats, Tensor]:
    """Keeps the Gaussians that look large and a sample of the rest, which grow to cover the same area."""
    offsets = (splats.means - origin.to(splats.means)) / unit
    log_scales = splats.log_scales - math.log(unit)
    areas = (log_scales.sum(1) - log_scales.amin(1)).exp() * splats.opacity_logits.sigmoid()
    looks = (areas / (1 + offsets.square().sum(1))).clamp(max=1e-3).nan_to_num(0)
    chances = (_PROXY_GAUSSIANS / 2 * (looks / looks.sum().clamp(min=1e-30) + 1 / len(looks))).clamp(max=1)
    chances = torch.ones_like(chances) if len(splats) <= _PROXY_GAUSSIANS else chances
    draws = torch.rand(len(splats), generator=torch.Generator().manual_seed(0)).to(splats.device)
    rows = ((draws < chances) & (looks > 0)).nonzero()[:, 0]

    counts, log_scales = 1 / chances[rows], log_scales[rows]
    in_plane = torch.ones_like(log_scales).scatter(1, log_scales.argmin(1, keepdim=True), 0)
    log_scales = log_scales + 0.5 * counts.log()[:, None] * in_plane
    # Antialiased, so that Gaussians far smaller than a probe's pixel do not swell to hide their neighbours.
    proxy = Splats(
        offsets[rows], splats.quats[rows], log_scales, splats.opacity_logits[rows], splats.sh[rows, :1], True
    )
    return proxy.to("cpu"), (counts * own[rows]).cpu()
