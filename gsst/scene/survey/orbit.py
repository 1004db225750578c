"""Objects: alone, on a patch of ground, or in the middle of a whole landscape."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from gsst.scene.paths import framing_distances, level_axes
from gsst.scene.survey.cloud import Cloud, connected
from gsst.scene.survey.plan import Lens, Plan, blocked, even_samples
from gsst.scene.survey.sides import captured_arc
from gsst.scene.survey.subject import is_unbounded, without_outliers
from gsst.scene.survey.up import find_ground

_REGULAR_VIEWS = 24
_SPARE_VIEWS = 72


def plan_orbit(cloud: Cloud, up: Tensor, subject: Tensor | None, count: int) -> Plan:
    """Views from every captured side and from several heights, each as near as holds the whole subject."""
    whole = without_outliers(cloud.points)
    points = _outline(cloud, whole if subject is None else subject, up, alone=subject is None)
    axes = torch.cat([level_axes(up), up[None]])
    low, high = (points @ axes.T).aminmax(dim=0)
    center, extent = (low + high) / 2 @ axes, high - low
    radius = max(extent.norm().item() / 2, 3 * cloud.log_sizes.median().exp().item())
    grounded = find_ground(cloud, up).exists
    alone = subject is None
    lens = Lens(0.45 if alone else 0.56, portrait=bool(extent[2] > 1.2 * extent[:2].max()))

    regular = max(count, _REGULAR_VIEWS)
    # Any prefix of these is evenly spread, and so is every other one. The first is low.
    steps = torch.arange(regular + _SPARE_VIEWS)
    turn, rise = steps * (math.sqrt(5) - 1) / 2 % 1, (0.25 + steps * math.sqrt(2)) % 1
    lowest, highest = (8, 55) if grounded or not alone else (-15, 55)
    elevations = lowest + (highest - lowest) * rise**1.3
    elevations[regular:] = torch.lerp(
        torch.tensor(5.0 if grounded else -45.0), torch.tensor(80.0), rise[regular:]
    )
    middle, arc = captured_arc(cloud, points, up, in_landscape=not alone and is_unbounded(cloud))
    turn, elevations = middle + arc * ((turn + 0.5) % 1 - 0.5), elevations.deg2rad()
    outward = (
        torch.stack([turn.cos() * elevations.cos(), turn.sin() * elevations.cos(), elevations.sin()], 1)
        @ axes
    )

    distances = framing_distances(points - center, outward, up, lens.tangents).clamp(min=1.3 * radius)
    if not alone:  # every other view steps back to take in the surroundings
        wide = framing_distances(whole - center, outward, up, lens.tangents, 0.997)
        # A capture is poor from outside the ring that was walked, unless it has been cropped.
        nearest, farthest = (1.05, 1.3) if is_unbounded(cloud) else (1.15, 1.65)
        stepped_back = wide.clamp(nearest * distances, farthest * distances)
        distances = torch.where(steps % 2 == 1, stepped_back, nearest * distances)
    elif not grounded:
        distances = distances.clamp(min=0.8 * distances.max())  # keeps strokes one size

    for _ in range(3):  # steps in front of walls and bushes
        depth, _alpha = cloud.probe(lens.cameras(center + distances[:, None] * outward, center, up))
        hidden = blocked(depth, 0.7 * (distances - radius)) & (distances > 1.6 * radius)
        if not hidden.any():
            break
        distances = torch.where(hidden, 0.75 * distances, distances)
    eyes, targets = center + distances[:, None] * outward, center.repeat(len(outward), 1)
    clearances = (0.7 * (distances - radius)).clamp(min=0.1 * radius)

    # Two spare views in three look at some other part: out from the orbit if it is far, or from nearer.
    others = torch.arange(regular, len(eyes))[torch.arange(_SPARE_VIEWS) % 3 > 0]
    parts = cloud.points[cloud.points.norm(dim=1).argsort()]
    targets[others] = parts[(even_samples(len(others), 1)[0].sqrt() * (len(parts) - 1)).long()]
    far = (targets[others] - center).norm(dim=1, keepdim=True) > 1.5 * distances[others, None]
    nearer = targets[others] + (0.6 if alone else 0.8) * (eyes[others] - center)
    eyes[others] = torch.where(far, eyes[others % regular], nearer)
    clearances[others] *= 0.5
    return Plan(eyes, targets, clearances, regular, lens, up, 0.01 if alone else 0.1)


def _outline(cloud: Cloud, points: Tensor, up: Tensor, *, alone: bool) -> Tensor:
    """What a wide view must hold: all but stray points and the last few at the foot, where a plinth fades.

    A plain head or a mast may have as few Gaussians as a floater, but it is attached.
    """
    middle = points.median(0).values
    radii = (points - middle).norm(dim=1)
    radius = max(radii.quantile(0.95).item(), 1e-3)
    others = cloud.proxy.means[cloud.proxy.opacity_logits > 0]
    if not alone:  # Only what is over the subject; the rest may be its surroundings.
        plan = level_axes(up).T
        over = ((others - middle) @ plan).norm(dim=1) <= ((points - middle) @ plan).norm(dim=1).max()
        others = others[over & ((others - middle) @ up > 0) & ((others - middle) @ up < 2.5 * radius)]
    both, seeds = torch.cat([points, others]), radii <= radii.quantile(0.985, interpolation="higher")
    body = connected(both, pad(seeds, (0, len(others))), radius / 12)
    return both[body & (both @ up >= (points @ up).quantile(0.006, interpolation="lower") - 1e-6)]
