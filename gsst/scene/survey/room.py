"""Rooms, courtyards and streets: scenes that were seen from within."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.paths import perpendicular
from gsst.scene.survey.cloud import Cloud
from gsst.scene.survey.plan import Lens, Plan, even_samples
from gsst.scene.survey.subject import is_unbounded
from gsst.scene.survey.up import dominant_normals

_LENS = Lens(0.75)
_REGULAR_VIEWS = 24
_SPARE_VIEWS = 120


def is_room(cloud: Cloud, up: Tensor) -> bool:
    """A hollow object is enclosed too, but it shows no more from inside than from outside."""
    axes, low, high = _box(cloud, up)
    spots = _standing_places(cloud, axes, low, high)[:4]
    turns = torch.arange(6) * math.pi / 3
    outward = torch.stack([turns.cos(), turns.sin()], 1) @ axes[:2]
    eyes = spots.repeat_interleave(6, 0)
    cameras = Lens(1.3, portrait=True).cameras(eyes, eyes + outward.repeat(len(spots), 1), up, 48)
    horizon = cloud.probe(cameras)[1][:, 20:28].mean().item()
    if is_unbounded(cloud):
        return horizon > 0.4
    if horizon < 0.6:
        return False
    inside = cloud.visibility(cameras).amax(0) @ cloud.tracer_shares

    center, radius = (low + high) / 2 @ axes, (high - low).norm() / 2
    turns = torch.arange(8) * math.pi / 4
    outward = torch.stack([turns.cos(), turns.sin(), torch.tensor([0.2, -0.2]).repeat(4)], 1) @ axes
    cameras = Lens(0.9).cameras(center + 1.7 * radius * outward, center, up)
    outside = cloud.visibility(cameras).amax(0) @ cloud.tracer_shares

    # With no furniture the two are level, and then a box is taken for a room.
    on_walls = (
        (((cloud.points @ axes.T - (low + high) / 2).abs() / (high - low)).amax(1) > 0.47).float().mean()
    )
    return bool(inside > 0.5 and inside > outside + (-0.1 if on_walls > 0.6 else 0.05))


def plan_room(cloud: Cloud, up: Tensor, count: int, spare: int = _SPARE_VIEWS) -> Plan:
    """Views at eye level from the open floor: first across the room, then at whatever those miss."""
    axes, low, high = _box(cloud, up)
    spots, size = _standing_places(cloud, axes, low, high), (high - low).min()
    regular = max(count, min(_REGULAR_VIEWS, spare // 4))
    turn, pitch, place = even_samples(regular + spare, 3)
    turn = 2 * math.pi * turn
    pitch = torch.cat([-22 + 26 * pitch[:regular], -45 + 85 * pitch[regular:]]).deg2rad()
    forward = torch.stack([turn.cos() * pitch.cos(), turn.sin() * pitch.cos(), pitch.sin()], 1) @ axes

    # A regular view stands among the rearmost third of the places, to have the room before it.
    rearmost = (forward @ spots.T).argsort(1)
    place[:regular] /= 3
    eyes = spots[rearmost.gather(1, (place[:, None] * len(spots)).long())[:, 0]]
    return Plan(eyes, eyes + forward, 0.3 * size.expand(len(eyes)), regular, _LENS, up, 0.6)


def _box(cloud: Cloud, up: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Axes [3, 3] along the walls and up, and the bounds along them without what shows through windows."""
    normals = cloud.normals[(cloud.normals @ up).abs() < 0.3]
    wall = dominant_normals(normals)[0]
    wall = wall - (wall @ up) * up
    wall = normalize(wall, dim=0) if wall.norm() > 0.1 else perpendicular(up)
    axes = torch.stack([wall, torch.linalg.cross(up, wall), up])
    near = cloud.points[cloud.points.norm(dim=1) < 2.5]
    low, high = (near @ axes.T).quantile(torch.tensor([0.03, 0.97]), dim=0)
    return axes, low, high.maximum(low + 1e-3)


def _standing_places(cloud: Cloud, axes: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """[S, 3] places over the floor and clear of walls and furniture, evenly spread in any prefix."""
    shares = even_samples(200, 3).T * torch.tensor([0.9, 0.9, 0.3]) + torch.tensor([0.05, 0.05, 0.4])
    spots, points = low + shares * (high - low), cloud.points @ axes.T
    clearance = torch.cdist(spots, points).amin(1) / (high - low).min()
    # The box of an L-shaped room holds a corner of the outdoors, with walls on two sides only.
    offsets = points[None, ::4, :2] - spots[:, None, :2]
    sectors = (torch.atan2(offsets[..., 1], offsets[..., 0]) * 4 / math.pi).floor().long() % 8
    ringed = (torch.zeros(len(spots), 8).scatter_add(1, sectors, torch.ones(sectors.shape)) > 3).all(1)
    clearance = clearance * torch.where(ringed, 1, 0.01)
    return spots[clearance >= min(0.2, clearance.quantile(0.85).item())] @ axes
