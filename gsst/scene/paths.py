"""Smooth camera paths that stay where a set of cameras has been."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.cameras import Cameras
from gsst.scene.rotations import matrices_to_quats, quats_to_matrices
from gsst.scene.settings import PathKind
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range, held_whole
from gsst.settings import check_value

# Frames start this far into their first step. It is irrational, so none falls on one of the given cameras.
_PHASE = (3 - math.sqrt(5)) / 2
_FASTEST_TURN = math.radians(10)  # in a frame
_MOST_STEP_BACK = 1.5
_FILLED = 0.94  # of a frame, by the centres of the Gaussians that it is to hold


def perpendicular(direction: Tensor) -> Tensor:
    """Some unit vector at right angles to each direction."""
    axis = torch.eye(3, dtype=direction.dtype)[direction.abs().argmin(-1)]
    return normalize(torch.linalg.cross(direction, axis), dim=-1)


def level_axes(up: Tensor) -> Tensor:
    """[2, 3] unit vectors at right angles to up and to each other."""
    east = perpendicular(up)
    return torch.stack([east, torch.linalg.cross(up, east)])


def look_at(eyes: Tensor, targets: Tensor, up: Tensor, focal: float, size: tuple[int, int]) -> Cameras:
    """Upright cameras at `eyes` [C, 3] that face `targets` ([C, 3] or [3]). `focal` is in pixels."""
    forward = normalize(targets.double() - eyes.double(), dim=-1, eps=1e-30)
    right = torch.linalg.cross(forward, up.double().expand_as(forward))
    right = torch.where(
        right.norm(dim=-1, keepdim=True) > 1e-6, normalize(right, dim=-1), perpendicular(forward)
    )
    axes = torch.stack([right, torch.linalg.cross(forward, right), forward], 1)
    K = torch.tensor([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])
    return _posed(axes, eyes.double(), K, size)


def framing_distances(
    offsets: Tensor, outward: Tensor, up: Tensor, tangents: Tensor, share: float = 1.0
) -> Tensor:
    """[C] how far along each direction [C, 3] a camera must stand to hold a share of the points [P, 3].

    `tangents` are those of half the horizontal and vertical angles of view.
    """
    rotations = look_at(outward, torch.zeros(3), up, 1, (1, 1)).viewmats[:, :3, :3]
    local = offsets.float() @ rotations.mT
    needed = (local[..., :2].abs() / (_FILLED * tangents)).amax(-1) - local[..., 2]
    return needed.quantile(share, dim=1)


@dataclass(frozen=True)
class Rig:
    """How a set of cameras is arranged. Tensors are float64, on the CPU."""

    eyes: Tensor  # [C, 3]
    axes: Tensor  # [C, 3, 3] rows right, down, forward

    @staticmethod
    def of(cameras: Cameras) -> "Rig":
        poses = torch.linalg.inv(cameras.viewmats.cpu().double())
        return Rig(poses[:, :3, 3], normalize(poses[:, :3, :3].mT, dim=-1))

    @property
    def up(self) -> Tensor:
        """Cameras pitch freely but seldom roll, so up is the direction at right angles to their x axes."""
        right, mean_up = self.axes[:, 0], -self.axes[:, 1].mean(0)
        mean_up = normalize(mean_up, dim=0) if mean_up.norm() > 1e-3 else -self.axes[0, 1]
        # The second term decides where the first cannot: when all cameras face one way.
        cost = right.T @ right / len(right) - 0.02 * torch.outer(mean_up, mean_up)
        up = torch.linalg.eigh(cost).eigenvectors[:, 0]
        return up if up @ mean_up > 0 else -up

    def focus(self, depth: float) -> Tensor:
        """Where the optical axes meet; `depth` ahead of the cameras if the axes are parallel."""
        forward = self.axes[:, 2]
        across = torch.eye(3) - forward[:, :, None] * forward[:, None, :]
        ahead = point = (self.eyes + depth * forward).mean(0)
        weights = torch.full((len(forward), 1, 1), 1 / len(forward), dtype=torch.float64)
        for _ in range(8):  # reweighted, so that a few cameras that look elsewhere do not count
            pull = (weights * across @ self.eyes[:, :, None]).sum(0)[:, 0]
            point = torch.linalg.solve((weights * across).sum(0) + 1e-3 * torch.eye(3), pull + 1e-3 * ahead)
            misses = (across @ (point - self.eyes)[:, :, None]).norm(dim=1, keepdim=True)
            weights = normalize(1 / (misses / depth + 0.01), p=1, dim=0)
        return point

    def facing(self, point: Tensor) -> Tensor:
        """[C] whether each camera has the point near the middle of its view."""
        return (normalize(point - self.eyes, dim=-1, eps=1e-30) * self.axes[:, 2]).sum(-1) > 0.85

    def share_facing(self, point: Tensor) -> float:
        return self.facing(point).double().mean().item()


def camera_path(splats: Splats, cameras: Cameras, kind: PathKind = "auto", frames: int = 120) -> Cameras:
    """`frames` new views with the first camera's size and lens.

    `auto` is a spiral if the cameras face one way, an orbit if they face one place, or else interpolated.
    """
    check_value("path", kind, PathKind)
    check_value("frames", frames, int, 1)
    rig, depth = Rig.of(cameras), depth_range(splats, cameras).median
    focus = rig.focus(depth)
    converge = rig.share_facing(focus) > 0.6
    keys = cameras
    if kind == "auto":
        keys = cameras[_calm_views(rig, frames)]
        kind = "spiral" if rig.axes[:, 2].mean(0).norm() > 0.93 else "orbit" if converge else "interpolated"
    if kind == "interpolated":
        return interpolated_path(keys, frames)
    angles = 2 * math.pi * (torch.arange(frames, dtype=torch.float64) + _PHASE) / frames
    if kind == "spiral":
        eyes, target = _spiral(rig, focus, depth, angles)
    else:
        target = focus if converge else rig.eyes.mean(0)
        eyes = _orbit(rig, target, depth, angles, converge)
        if converge:
            eyes = _stepped_back(eyes, target, rig.up, held_whole(splats, cameras), cameras[0])
    return look_at(eyes, target, rig.up, cameras.Ks[0, 1, 1].item(), cameras.sizes[0])


def interpolated_path(cameras: Cameras, frames: int) -> Cameras:
    """A spline through the cameras in their order, at an even pace, with the first one's size and lens."""
    rig = Rig.of(cameras if len(cameras) > 1 else cameras[[0, 0]])
    quats = matrices_to_quats(rig.axes)
    cosines = (quats[1:] * quats[:-1]).sum(-1)
    quats[1:] *= torch.where(cosines < 0, -1, 1).cumprod(0)[:, None]  # the short way round

    # A second for each radian turned, and for each move as long as the rig's radius.
    radius = rig.eyes.var(0).sum().sqrt().clamp(min=1e-30)
    durations = 2 * cosines.abs().clamp(max=1).acos() + rig.eyes.diff(dim=0).norm(dim=-1) / radius + 1e-6
    key_times = torch.cat([durations.new_zeros(1), durations.cumsum(0)])
    times = key_times[-1] * (torch.arange(frames, dtype=torch.float64) + _PHASE) / frames
    poses = _hermite(torch.cat([rig.eyes, quats], 1), key_times, times)
    return _posed(quats_to_matrices(poses[:, 3:]), poses[:, :3], cameras.Ks[0].cpu(), cameras.sizes[0])


def _calm_views(rig: Rig, frames: int) -> list[int]:
    """All the views, unless a path through them would spin: then from each run the one that turns least."""
    forward = rig.axes[:, 2]
    if (forward[1:] * forward[:-1]).sum(-1).clamp(-1, 1).acos().sum() <= max(
        _FASTEST_TURN * frames, 4 * math.pi
    ):
        return list(range(len(forward)))
    views = [0]
    for run in torch.arange(1, len(forward)).chunk(max(2, frames // 20)):
        views.append(int(run[(forward[run] @ forward[views[-1]]).argmax()]))
    return views


def _posed(axes: Tensor, eyes: Tensor, K: Tensor, size: tuple[int, int]) -> Cameras:
    viewmats = torch.eye(4).repeat(len(eyes), 1, 1)
    viewmats[:, :3, :3] = axes
    viewmats[:, :3, 3:] = -axes @ eyes[:, :, None]
    return Cameras(viewmats, K.repeat(len(eyes), 1, 1), (size,) * len(eyes))


def _hermite(keys: Tensor, key_times: Tensor, times: Tensor) -> Tensor:
    durations = key_times.diff()[:, None]
    slopes = keys.diff(dim=0) / durations
    tangents = (torch.cat([slopes[:1], slopes]) + torch.cat([slopes, slopes[-1:]])) / 2
    span = (torch.searchsorted(key_times, times) - 1).clamp(0, len(durations) - 1)
    t = (times - key_times[span])[:, None] / durations[span]
    bend = (1 - t) * (tangents[span] - slopes[span]) - t * (tangents[span + 1] - slopes[span])
    return keys[span].lerp(keys[span + 1], t) + t * (1 - t) * durations[span] * bend


def _spiral(rig: Rig, focus: Tensor, depth: float, angles: Tensor) -> tuple[Tensor, Tensor]:
    """LLFF's loop about the mean camera; about the first, if the cameras face many ways."""
    if rig.axes[:, 2].mean(0).norm() < 0.8:
        rig = Rig(rig.eyes[:1], rig.axes[:1])
    center, axes = rig.eyes.mean(0), normalize(rig.axes.mean(0), dim=-1)
    radii = (0.7 * ((rig.eyes - center) @ axes.T).abs().quantile(0.9, dim=0)).clamp(min=0.04 * depth)
    offsets = radii * torch.stack([angles.cos(), angles.sin(), 0.5 * (2 * angles).sin()], 1)
    return center + offsets @ axes, center + ((focus - center) @ axes[2]).clamp(0.5 * depth, depth) * axes[2]


def _orbit(rig: Rig, target: Tensor, depth: float, angles: Tensor, converge: bool) -> Tensor:
    """A level circle from the first camera, or a swing to and fro over the arc that the cameras cover."""
    up = rig.up
    plane = level_axes(up)
    offsets = rig.eyes - target
    radius = (offsets @ plane.T).norm(dim=-1).quantile(0.6).clamp(min=0.01 * depth)
    # A camera that looks away from the subject has not captured the side that its bearing suggests.
    backward = -rig.axes[rig.facing(target) | (not converge), 2] @ plane.T
    bearings = torch.atan2(backward[:, 1], backward[:, 0])

    ordered = bearings.sort().values
    gaps = torch.cat([ordered, ordered[:1] + 2 * math.pi]).diff()
    usual_gap = gaps.sort().values[:-1].max() if len(gaps) > 1 else gaps.new_zeros(())
    if gaps.max() > (2.5 * usual_gap).clamp(math.radians(60), math.radians(125)):
        half_arc = math.pi - gaps.max() / 2
        middle = ordered[gaps.argmax()] - half_arc
        bearings = middle + half_arc.clamp(min=math.radians(5)) * angles.sin()
    else:
        bearings = bearings[0] + angles
    circle = torch.stack([bearings.cos(), bearings.sin()], 1) @ plane
    return target + radius * circle + (offsets @ up).median() * up


def _stepped_back(eyes: Tensor, target: Tensor, up: Tensor, points: Tensor, lens: Cameras) -> Tensor:
    """The same orbit, as much wider as it takes to hold the points in every frame."""
    if not len(points):
        return eyes
    tangents = torch.tensor(lens.sizes[0]) / 2 / lens.Ks[0, 1, 1].item()
    offsets = eyes - target
    needed = framing_distances(points.cpu() - target, normalize(offsets, dim=1), up, tangents)
    return target + offsets * (needed / offsets.norm(dim=1)).max().clamp(1, _MOST_STEP_BACK)
