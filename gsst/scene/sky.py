"""The sky: coarse Gaussians far round a scene, which fill the views but say nothing of the subject."""

import math

import torch
from torch import Tensor

from gsst.scene.sampling import sample_rows
from gsst.scene.splats import Splats

_SHELLS_PER_OCTAVE, _OCTAVES = 4, 32
_GAP = 6  # shells, so nearly a factor of three in distance
_VAST_GAP = 16
_DOME = 2  # shells
_LEAST_SUBJECT = 0.02  # of the Gaussians
_LEAST_SOLID_ANGLE = 0.5  # steradians
_COARSER = math.log(3)
_DOME_DISTANCE = 16  # shells from the middle Gaussian to a dome that the ground runs up to


def without_sky(splats: Splats) -> Splats:
    """The very same object if there is no sky."""
    sky = find_sky(splats)
    return splats if sky is None else splats[~sky]


@torch.no_grad()
def find_sky(splats: Splats) -> Tensor | None:
    """[N] which Gaussians lie beyond a wide, empty shell round the scene, or in a thin and distant dome."""
    core = _densest_place(splats.means)
    if core is None:
        return None
    center, core_radius = core
    offsets = splats.means - center
    radii = offsets.norm(dim=1).clamp(min=core_radius)
    log_areas = splats.log_scales.sum(1) - splats.log_scales.amin(1)
    usable = radii.isfinite() & log_areas.isfinite()
    shells = (_SHELLS_PER_OCTAVE * (radii / core_radius).log2()).nan_to_num(0)
    shells = shells.clamp(max=_SHELLS_PER_OCTAVE * _OCTAVES - 1).long()

    def by_shell(values: Tensor) -> Tensor:
        weights = torch.where(usable, values, 0).nan_to_num(0).cpu().double()
        return shells.cpu().bincount(weights, minlength=_SHELLS_PER_OCTAVE * _OCTAVES + _VAST_GAP)

    solid_angles = 2 * math.pi * splats.opacity_logits.sigmoid() * (log_areas.exp() / radii**2).clamp(max=1)
    counts, angles, log_sizes = by_shell(usable.float()), by_shell(solid_angles), by_shell(log_areas / 2)
    for first in range(_GAP + 1, int(counts.nonzero().max()) + 1 if counts.any() else 0):
        if _begins_sky(first, counts.tolist(), angles.tolist(), log_sizes.tolist()):
            sky = usable & (shells >= first)
            # What holds most of the Gaussians and lies to one side is the scene, behind something small.
            lopsided = (offsets[sky] / radii[sky, None]).mean(0).norm() > 0.75
            if not (lopsided and counts[first:].sum() > 0.4 * counts.sum()):
                return sky
    return None


def _begins_sky(first: int, counts: list[float], angles: list[float], log_sizes: list[float]) -> bool:
    """Each list has a sum for every shell: of Gaussians, of their solid angles, and of their log sizes."""
    near, far, filled = sum(counts[:first]), sum(counts[first:]), sum(angles[first:])
    if near < _LEAST_SUBJECT * (near + far) or filled < _LEAST_SOLID_ANGLE:
        return False
    if sum(log_sizes[first:]) / far - sum(log_sizes[:first]) / near < _COARSER:
        return False

    def is_empty(shells: int) -> bool:
        gap = slice(max(0, first - shells), first)
        return sum(counts[gap]) < 0.03 * near and sum(angles[gap]) < min(0.1 * filled, 1)

    is_dome = sum(angles[first : first + _DOME]) > 0.85 * filled
    # The walls of a room are as far from a clump of floaters, but they are the greater part and no dome.
    if is_empty(_GAP) and (near > far or is_dome or is_empty(_VAST_GAP)):
        return True
    is_distant = 2 * sum(counts[: max(0, first - _DOME_DISTANCE)]) > near
    return is_dome and is_distant and filled > max(2, 3 * sum(angles[first - _DOME : first]))


def _densest_place(means: Tensor) -> tuple[Tensor, float] | None:
    """The centre and radius of the smallest ball that holds a subject's least share of the Gaussians."""
    points = means[sample_rows(len(means), 2048)]
    points = points[points.isfinite().all(1)]
    if len(points) < 16:
        return None
    tries, local = points[sample_rows(len(points), 256)], points.cpu().double()
    distances = torch.cdist(tries.cpu().double() - local[0], local - local[0])
    radii = distances.topk(max(4, round(_LEAST_SUBJECT * len(points))), largest=False).values[:, -1]
    best = int(radii.argmin())
    return tries[best], max(radii[best].item(), 1e-6 * distances[best].median().item(), 1e-30)
