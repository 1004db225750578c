"""Which way is up. Few files say, so their format's habit and several weak signs in the scene vote."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.paths import level_axes, perpendicular
from gsst.scene.survey.cloud import Cloud
from gsst.scene.survey.plan import Lens
from gsst.scene.world import World

_SLAB = 0.05  # half the ground's thickness, in core radii
_CELL = 0.14  # side of a square of the ground plan, in core radii
_RIVAL = math.cos(math.radians(40))  # candidates that are nearer to each other are the same answer
_SAME = math.cos(math.radians(2.5))
_ANY_AXIS = 0.3
_LEAD, _SCENES_LEAD, _PLAIN_LEAD = 0.3, 0.6, 1.5
_CONTRADICTION = 2.0


@dataclass(frozen=True)
class Ground:
    """A flat surface with next to nothing below it."""

    height: float  # along up
    thickness: float
    area: float  # that lies open to the air, as a share of a disc as wide as the scene

    @property
    def exists(self) -> bool:
        return self.area > 0.1


@dataclass(frozen=True)
class Up:
    direction: Tensor  # [3]
    is_sure: bool


def declared_up(world: World) -> Tensor | None:
    """A comment is left to vote: Brush writes one whether or not it knows."""
    is_firm = world.axes is not None or (world.up_axis is not None and world.vertical_comment is None)
    return torch.tensor(world.up) if is_firm and world.up else None


def convention(directions: Tensor, world: World) -> Tensor:
    """[D] how usual each direction is as the up of such a file. A PLY's -y has 1.

    Editors and PLY exporters use -y; nerfstudio and Blender +z; ARKit +y. COLMAP keeps the frame of a photo,
    whose up is -y, tipped towards -z if the camera looked down.
    """
    usual = [((0.0, -1.0, 0.0), 1.0, 0.2), ((0.0, 0.0, 1.0), 0.6, 0.2), ((0.0, 1.0, 0.0), 0.5, 0.2)]
    usual.append(((0.0, -0.87, -0.5), 0.3, 0.6))
    if world.usual_up:  # Converters often copy a PLY's axes, whatever the format says.
        usual = [(up, 0.6 * weight, width) for up, weight, width in usual] + [(world.usual_up, 1.6, 0.2)]
    if world.up and world.up != (0, -1, 0):  # which is Brush's default
        usual.append((world.up, 1.9, 0.2))
    ups, weights, widths = (torch.tensor(column) for column in zip(*usual, strict=True))
    angles = (directions @ ups.T).clamp(-1, 1).acos()
    return (weights * (-(angles / widths).square()).exp()).amax(1)


def lead(votes: Tensor, candidates: Tensor, winner: int) -> float:
    """By how much one of the candidates [D, 3] beats the best that points another way."""
    agree = candidates @ candidates[winner] > _RIVAL
    return (votes[agree].max() - votes[~agree].max()).item()


def find_up(clouds: list[Cloud]) -> Up:
    """For a scene that was seen from all round or from within, or for several parts of one."""
    world, own = clouds[0].world, torch.cat([_own_axes(cloud) for cloud in clouds[:2]])
    said = [torch.tensor([world.up])] if world.up else []
    candidates = torch.cat([*said, torch.eye(3), -torch.eye(3), own, -own])
    signs = torch.stack([_signs_of_up(cloud, candidates) for cloud in clouds]).mean(0)
    if declared_up(world) is not None:
        return Up(candidates[0], lead(signs, candidates, 0) > -_CONTRADICTION)

    # A file's axes mean little if the scene sits askew of both y and z. A bush has no axes to be askew with.
    askew = own[:, 1:].abs().max().clamp(max=1).acos() * (signs.max() > _PLAIN_LEAD)
    is_axis = torch.arange(len(candidates)) < len(said) + 6
    usual = convention(candidates, world).maximum(_ANY_AXIS * is_axis)
    votes = signs + usual * (0.4 + 0.6 * (-(askew / 0.3).square()).exp())
    best = int(votes.argmax())
    # A fitted plane is seldom truer than an axis of the file that is within a few degrees of it.
    beside = (is_axis & (candidates @ candidates[best] > _SAME)).nonzero()
    best = int(beside[0]) if len(beside) else best
    # A habit alone is no ground for certainty: any tool can write any format.
    ahead, scenes_lead = lead(votes, candidates, best), lead(signs, candidates, best)
    return Up(candidates[best], ahead > _PLAIN_LEAD or (ahead > _LEAD and scenes_lead > _SCENES_LEAD))


def _signs_of_up(cloud: Cloud, candidates: Tensor) -> Tensor:
    """[D] the scene's own votes for each candidate."""
    core = _core(cloud, 0.98)
    points = cloud.points[core]
    heights = points @ candidates.T
    low, high = heights.quantile(torch.tensor([0.005, 0.995]), dim=0)
    span = (high - low).clamp(min=1e-6)
    levels = ((heights - low) / span).clamp(0, 1)

    ground = torch.tensor([find_ground(cloud, up).area for up in candidates])
    # A space is lower than it is wide, and its furniture stands in the lower half.
    settled = (3.5 * (1 - 2 * levels.mean(0)) + 0.4 * (span.min() / span) ** 2) * (5 * ground - 0.5).clamp(
        0, 1
    )
    # A tall thing stands on its wider end. People are widest at the shoulders, so the very ends count most.
    low_width, high_width = (_width(points, candidates, third) for third in (levels < 0.35, levels > 0.65))
    foot, top = (_width(points, candidates, end) for end in (levels < 0.1, levels > 0.9))
    taper = 1.4 * _contrast(low_width, high_width) + 2 * _contrast(foot, top)
    tallness = (span / (2.5 * low_width.maximum(high_width) + 1e-6) - 1).clamp(0, 1)
    standing = tallness * (0.15 + taper)
    lit = candidates @ cloud.light
    return 3 * ground.clamp(max=0.7) + settled + standing + 1.5 * lit + 1.5 * _unseen_below(cloud, candidates)


def _contrast(first: Tensor, second: Tensor) -> Tensor:
    return (first - second) / (first + second + 1e-6)


def _unseen_below(cloud: Cloud, candidates: Tensor) -> Tensor:
    """[D] from 0 to 1. Nobody photographs an underside, so few of the Gaussians show from there."""
    reach = 3.2 * cloud.points[_core(cloud, 0.99)].norm(dim=1).max().clamp(min=0.5)
    cameras = Lens(0.45).cameras(-reach * candidates, torch.zeros(3), perpendicular(candidates), 96)
    seen = cloud.visibility(cameras) @ cloud.tracer_shares
    opposite = (candidates @ candidates.T).argmin(1)
    # A fifth less may be mere shape.
    return (1 - (seen + 0.02) / (0.8 * seen[opposite].minimum(seen.median()) + 0.02)).clamp(min=0)


def find_ground(cloud: Cloud, up: Tensor) -> Ground:
    core = _core(cloud, 0.9)
    points, facing = cloud.points[core], (cloud.normals[core] @ up).abs() > 0.85
    radius = max(points.norm(dim=1).max().item(), 1e-6)
    heights, slab = points @ up, _SLAB * radius
    floors = heights.quantile(torch.linspace(0.005, 0.4, 24))
    floors = floors[floors <= heights.quantile(0.08) + slab]
    within = (heights - floors[:, None]).abs() < slab
    best = (within & facing).sum(1).argmax()
    height = heights[within[best]].median() if within[best].any() else floors[best]

    side = 2 * math.ceil(1 / _CELL) + 2
    squares = (points @ level_axes(up).T / (_CELL * radius)).floor().long() + side // 2
    squares = squares[:, 0] * side + squares[:, 1]
    rise = heights - height
    paved = squares[(rise.abs() < slab) & facing].bincount(minlength=side * side) > 0
    # The flat back of a thin object is no ground: its front lies right over it.
    covered = squares[(rise > 1.5 * slab) & (rise < 0.3 * radius)].bincount(minlength=side * side) > 1
    return Ground(height.item(), slab, (paved & ~covered).sum().item() * _CELL**2 / math.pi)


def correlation(columns: Tensor, values: Tensor) -> Tensor:
    """[D] of each of the columns [P, D] with values [P]; zero where either is constant."""
    columns, values = columns - columns.mean(0), values - values.mean()
    return normalize(values, dim=0, eps=1e-2) @ normalize(columns, dim=0, eps=1e-2)


def dominant_normals(normals: Tensor) -> Tensor:
    """[3, 3] the commonest normal, the commonest at right angles to it, and their cross product."""
    first = _commonest(normals, torch.tensor([0.0, 1.0, 0.0]))
    across = normals[(normals @ first).abs() < 0.3]
    second = _commonest(across - (across @ first)[:, None] * first, perpendicular(first))
    return torch.stack([first, second, torch.linalg.cross(first, second)])


def _commonest(normals: Tensor, otherwise: Tensor) -> Tensor:
    normals = normalize(normals[normals.any(1)], dim=1)
    if not len(normals):
        return otherwise
    tries = normals[:: len(normals) // 128 + 1]
    mode = tries[((tries @ normals.T).abs() > 0.96).sum(1).argmax()]
    for _ in range(5):
        cosines = normals @ mode
        mode = normalize((cosines * (cosines.abs() > 0.94)) @ normals, dim=0)
    return mode


def _own_axes(cloud: Cloud) -> Tensor:
    """[6, 3] the cloud's principal axes, and the normals of its flat surfaces."""
    core = _core(cloud, 0.9)
    points, normals = cloud.points[core], cloud.normals[core]
    slab = _SLAB * points.norm(dim=1).max()
    planes = [_fit_plane(points, normals, normal, slab) for normal in dominant_normals(normals)]
    return torch.cat([principal_axes(cloud.points[_core(cloud, 0.98)]), torch.stack(planes)])


def _fit_plane(points: Tensor, normals: Tensor, normal: Tensor, slab: Tensor) -> Tensor:
    """Local normals are noisy; the largest plane that they suggest gives the direction more exactly."""
    facing = points[(normals @ normal).abs() > 0.85]
    for _ in range(3 if len(facing) >= 30 else 0):
        heights = facing @ normal
        within = (heights - heights[:: len(heights) // 64 + 1, None]).abs() <= slab
        fitted = principal_axes(facing[within[within.sum(1).argmax()]])[0]
        normal = fitted if (fitted @ normal).abs() > 0.95 else normal
    return normal


def principal_axes(points: Tensor) -> Tensor:
    """[3, 3] rows, thinnest first."""
    offsets = points - points.mean(0)
    return torch.linalg.eigh(offsets.T @ offsets).eigenvectors.T


def _width(points: Tensor, axes: Tensor, chosen: Tensor) -> Tensor:
    """[D] root mean square radius of the chosen [P, D] points about their mean, across each axis."""
    weights = normalize(chosen.float(), p=1, dim=0)
    offsets = points[:, None] - weights.T @ points
    return (
        (weights * (offsets.square().sum(-1) - (offsets * axes).sum(-1).square())).sum(0).clamp(min=0).sqrt()
    )


def _core(cloud: Cloud, share: float) -> Tensor:
    """[P] the points nearest to the middle, without the far background."""
    radii = cloud.points.norm(dim=1)
    return radii <= radii.quantile(share).clamp(max=4)
