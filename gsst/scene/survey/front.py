"""Forward-facing captures: a scene that was only ever seen from about one place."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.paths import level_axes, look_at, perpendicular
from gsst.scene.survey.cloud import Cloud
from gsst.scene.survey.plan import Lens, Plan, even_samples
from gsst.scene.survey.up import Up, convention, correlation, dominant_normals, find_ground, lead

_SIDE = 32  # of a probe
_USUAL_SPREAD = 0.85  # tangent of half a phone's diagonal angle of view
_REGULAR_VIEWS = 18
_SURE_LEAD = 0.15


@dataclass(frozen=True)
class Vantage:
    """The place from which a scene looks most like a photograph."""

    eye: Tensor
    forward: Tensor
    seen: float  # share of the points that nothing hides
    filled: float  # share of the scene's outline that has no holes
    growth: float  # correlation of Gaussians' sizes with their distance
    backing: Tensor | None  # the normal of a wall or floor that faces the eye, behind everything else


def find_vantage(cloud: Cloud, *, insist: bool = False) -> Vantage | None:
    """None, unless `insist`, if a first look finds no place that shows most of the scene."""
    eyes = 2.6 * _sphere(40)
    scores, signs = _judge(cloud, eyes)
    if not insist and not ((signs[:, 0] > 0.6) & (signs[:, 1] > 0.75)).any():
        return None
    for reach, count in ((0.9, 24), (0.5, 20), (0.25, 16)):
        best = scores.topk(2 if reach > 0.8 else 1).indices
        steps = reach * _sphere(count) * (0.5 + even_samples(count, 1).T / 2)
        eyes = torch.cat([eyes[best], (eyes[best, None] + steps).flatten(0, 1)])
        scores, signs = _judge(cloud, eyes)
    best = scores.argmax()
    eye, forward = eyes[best], _aim(cloud, eyes[best, None])[0][0]
    seen, filled, growth = signs[best].tolist()
    return Vantage(eye, forward, seen, filled, growth, _backing(cloud, forward))


def is_forward_facing(cloud: Cloud, vantage: Vantage, *, has_subject: bool) -> bool:
    """`has_subject` says that the scene surrounds something, as it does in an orbit."""
    if vantage.seen < 0.8 or vantage.filled < 0.85:
        return False
    if vantage.backing is not None:
        # Things on a lawn, seen from above, look like things on a wall. Only the file's axes tell.
        is_upright = (
            vantage.backing[1:].abs().min() < 0.3 and convention(vantage.backing[None], cloud.world) < 0.1
        )
        return vantage.seen > 0.92 and bool(is_upright)
    # A trainer makes Gaussians about as wide as a pixel, so they grow with their distance from the photos.
    # Round an orbited subject they grow outwards instead, and the nearest are not the smallest.
    distances = (cloud.points - vantage.eye).norm(dim=1)
    nearer = distances <= distances.median()
    near_growth = correlation(distances[nearer, None], cloud.log_sizes[nearer]).item()
    return vantage.growth > 0.2 and near_growth > 0.1 and not has_subject


def front_up(cloud: Cloud, vantage: Vantage) -> Up:
    """The outline is the photos' frame, so up runs along one of its sides."""
    offsets = cloud.points - vantage.eye
    ahead = offsets @ vantage.forward > 0.05
    depths = (offsets @ vantage.forward)[ahead]
    angles = torch.arange(0, 360, 2) * math.pi / 180
    directions = torch.stack([angles.cos(), angles.sin()], 1) @ level_axes(
        vantage.forward if vantage.backing is None else vantage.backing
    )
    heights = offsets[ahead] @ directions.T / depths[:, None]
    low, high = heights.quantile(torch.tensor([0.01, 0.99]), dim=0)
    tall = (high - low).clamp(min=1e-6)
    wide = tall.roll(45)

    tightness = (tall * wide).min() / (tall * wide)
    tilts = -(cloud.normals * offsets).sum(1, keepdim=True).sign() * cloud.normals @ directions.T
    level = tilts.pow(16).mean(0)
    signs = [
        4 * tightness,
        0.3 * (level + level.roll(45)) / (level + level.roll(45)).max().clamp(min=1e-6),  # walls and floors
        (wide / tall).log().clamp(-0.12, 0.12),  # most captures are landscape
        0.3 * correlation(heights, depths.log()),  # the ground is near
        0.2 * correlation(heights, cloud.brightness[ahead]),  # the sky is bright
        correlation(tilts, cloud.brightness),  # and so is what faces it
        3 * tilts.pow(9).mean(0),  # cameras look down on things
        1.2 * convention(directions, cloud.world),
    ]
    votes = torch.stack(signs).sum(0)
    best = int(votes.argmax())
    # The last sign is only the file's habit, which may decide but gives no certainty.
    is_sure = min(lead(votes, directions, best), lead(votes - signs[-1], directions, best)) > _SURE_LEAD
    return Up(directions[best], is_sure)


def plan_front(cloud: Cloud, vantage: Vantage, up: Tensor, count: int) -> Plan:
    """Cameras on a small plate about the vantage, which sweep the outline but keep their frames full."""
    axes = look_at(vantage.eye[None], vantage.eye + vantage.forward, up, 1, (1, 1)).viewmats[0, :3, :3]
    local = (cloud.points - vantage.eye) @ axes.T
    local = local[local[:, 2] > 0.05]
    low, high = (local[:, :2] / local[:, 2:]).quantile(torch.tensor([0.005, 0.995]), dim=0)
    middle, half, depth = (low + high) / 2, ((high - low) / 2).clamp(0.1, 2), local[:, 2].median()

    portrait = bool(half[1] > 1.1 * half[0])
    lens = Lens(min(0.9 * (half / Lens(1, portrait).tangents).min().item(), 0.75), portrait)
    regular = max(count, _REGULAR_VIEWS)
    samples = 2 * even_samples(regular + 40, 5).T - 1
    samples[regular:] *= 1.3
    shifts = depth * samples[:, :3] * torch.tensor([0.15, 0.09, 0.05])
    if vantage.backing is not None:  # a wall holds up from much wider angles
        shifts[:, :2] *= 3
    aims = middle + samples[:, 3:] * (half - lens.tangents)
    targets = depth * torch.cat([aims, torch.ones(len(aims), 1)], 1)
    clearances = 0.3 * local[:, 2].quantile(0.05).expand(len(aims))
    return Plan(vantage.eye + shifts @ axes, vantage.eye + targets @ axes, clearances, regular, lens, up, 0.8)


def _backing(cloud: Cloud, forward: Tensor) -> Tensor | None:
    for normal in dominant_normals(cloud.normals):
        normal = -normal * (normal @ forward).sign()
        if normal @ forward < -0.75 and find_ground(cloud, normal).area > 0.3:
            return normal
    return None


def _sphere(count: int) -> Tensor:
    """[count, 3] evenly spread unit vectors."""
    z = (2 * torch.arange(count) + 1) / count - 1
    turns = torch.arange(count) * math.pi * (3 - math.sqrt(5))
    return torch.stack([turns.cos() * (1 - z * z).sqrt(), turns.sin() * (1 - z * z).sqrt(), z], 1)


def _aim(cloud: Cloud, eyes: Tensor) -> tuple[Tensor, Tensor]:
    """[C, 3] towards the middle of the outline, and [C] the tangent of the half angle that holds it."""
    rays = normalize(cloud.points[::4] - eyes[:, None], dim=-1)
    forward = normalize(rays.mean(1), dim=-1)
    for _ in range(4):  # leans towards the outermost rays
        cosines = (rays @ forward[:, :, None])[..., 0]
        rim = cosines <= cosines.quantile(0.1, dim=1, keepdim=True)
        forward = normalize(3 * forward + (rays * rim[..., None]).sum(1) / rim.sum(1, keepdim=True), dim=-1)
    cosines = (rays @ forward[:, :, None])[..., 0].quantile(0.01, dim=1)
    return forward, cosines.clamp(0.3, 0.999).acos().tan()


def _judge(cloud: Cloud, eyes: Tensor) -> tuple[Tensor, Tensor]:
    """[C] scores, and [C, 3] the `seen`, `filled` and `growth` of a Vantage at each eye."""
    forward, spread = _aim(cloud, eyes)
    cameras = look_at(eyes, eyes + forward, perpendicular(forward), 1, (_SIDE, _SIDE))
    cameras.Ks[:, 0, 0] = cameras.Ks[:, 1, 1] = _SIDE / 2 / spread
    _depth, alpha = cloud.probe(cameras)
    seen = cloud.visibility(cameras) @ cloud.tracer_shares

    # The outline is the 16-sided polygon round the projected points.
    local = cloud.points[::4] @ cameras.viewmats[:, :3, :3].mT + cameras.viewmats[:, None, :3, 3]
    projected = local[..., :2] / (local[..., 2:].clamp(min=0.01) * spread[:, None, None])
    angles = torch.arange(16) * math.pi / 8
    sides = torch.stack([angles.cos(), angles.sin()])
    reach = (projected @ sides).quantile(0.985, dim=1)
    ticks = (2 * torch.arange(_SIDE) + 1) / _SIDE - 1
    pixels = torch.cartesian_prod(ticks, ticks).flip(1)
    outline = (pixels @ sides <= reach[:, None]).all(-1)
    filled = (alpha.flatten(1) * outline).sum(1) / outline.sum(1).clamp(min=1)

    growth = correlation(torch.cdist(cloud.points, eyes).clamp(min=1e-3).log(), cloud.log_sizes)
    scores = seen + 2 * filled + growth - 0.5 * (spread / _USUAL_SPREAD).log().square()
    return scores, torch.stack([seen, filled, growth], 1)
