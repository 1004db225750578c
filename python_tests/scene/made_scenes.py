"""Small scenes of each kind that people capture. All have +z up, and the numbers are metres."""

import math
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from gsst.scene.paths import look_at
from gsst.scene.rotations import matrices_to_quats, quats_to_matrices
from gsst.scene.splats import Splats

UP = torch.tensor([0.0, 0.0, 1.0])


def blobs(points, sizes, color=0.5):
    count = len(points)
    colors = (torch.as_tensor(color) + 0.2 * (torch.rand(count, 3) - 0.5)).clamp(0, 1)
    return Splats(
        points.float(),
        torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        torch.as_tensor(sizes).log().reshape(-1, 1).expand(count, 3).clone(),
        torch.full((count,), 3.0),
        (colors[:, None] - 0.5) / 0.28209479,
    )


def panel(corner, across, along, spacing, color=0.5):
    corner, across, along = (torch.tensor(each, dtype=torch.float32) for each in (corner, across, along))
    u, v = (torch.linspace(0, 1, max(2, round(side.norm().item() / spacing))) for side in (across, along))
    grid = torch.cartesian_prod(u, v)
    points = corner + grid[:, :1] * across + grid[:, 1:] * along
    flat = blobs(points + 0.1 * spacing * torch.randn_like(points), 0.75 * spacing, color)
    flat.log_scales[:, torch.linalg.cross(across, along).abs().argmax()] -= 2
    return flat


def box(low, high, spacing, color=0.5, without=()):
    (x, y, z), (w, d, h) = low, (b - a for a, b in zip(low, high, strict=True))
    faces = {
        "bottom": ((x, y, z), (w, 0, 0), (0, d, 0)),
        "top": ((x, y, z + h), (w, 0, 0), (0, d, 0)),
        "south": ((x, y, z), (w, 0, 0), (0, 0, h)),
        "north": ((x, y + d, z), (w, 0, 0), (0, 0, h)),
        "west": ((x, y, z), (0, d, 0), (0, 0, h)),
        "east": ((x + w, y, z), (0, d, 0), (0, 0, h)),
    }
    return Splats.concatenate([panel(*faces[name], spacing, color) for name in faces if name not in without])


def ball(center, radius, count, color=0.5):
    points = torch.tensor(center) + radius * normalize(torch.randn(count, 3), dim=1)
    return blobs(points, 2.6 * radius / math.sqrt(count), color)


def snowman():
    torch.manual_seed(0)
    parts = [((0.0, 0, 0.4), 0.4, 3000), ((0.0, 0, 1.0), 0.28, 1500), ((0.0, 0, 1.4), 0.18, 800)]
    return Splats.concatenate([ball(*part, 0.8) for part in parts])


def snowman_with_floaters_and_sky():
    figure = snowman()
    floaters = blobs(12 * (torch.rand(120, 3) - 0.5), 0.03)
    return Splats.concatenate([figure, floaters, ball((0.0, 0, 0), 200, 700, (0.4, 0.6, 0.9))])


def garden():
    """The snowman on a lawn that runs to a far hedge in ever larger Gaussians, as a phone captures it."""
    figure = snowman()
    radii, angles = 0.3 * 50 ** torch.rand(9000), 2 * math.pi * torch.rand(9000)
    lawn = blobs(
        torch.stack([radii * angles.cos(), radii * angles.sin(), 0 * radii], 1), 0.05 * radii, (0.2, 0.5, 0.1)
    )
    lawn.log_scales[:, 2] -= 2
    radii, angles = 9 + 6 * torch.rand(5000), 2 * math.pi * torch.rand(5000)
    hedge = blobs(
        torch.stack([radii * angles.cos(), radii * angles.sin(), 5 * torch.rand(5000)], 1),
        0.25,
        (0.1, 0.3, 0.1),
    )
    return Splats.concatenate([figure, lawn, hedge, ball((0.0, 0, 0), 80, 600, (0.4, 0.6, 0.9))])


def room(without=(), furnished=True):
    """6 by 4.5 and 2.6 high."""
    torch.manual_seed(0)
    furniture = [
        ((0.1, 0.1, 0), (2.1, 1.0, 0.8)),
        ((5.3, 1.0, 0), (5.9, 3.0, 1.9)),
        ((1.0, 3.3, 0), (2.4, 4.3, 0.7)),
        ((3.2, 0.3, 0), (3.8, 0.9, 0.9)),
    ]
    parts = [box(low, high, 0.07, (0.6, 0.3, 0.1), ["bottom"]) for low, high in furniture if furnished]
    return Splats.concatenate([box((0, 0, 0), (6, 4.5, 2.6), 0.12, 0.7, without), *parts])


def window_view():
    """Ground, three bushes and a far wall, and the one camera at the origin that saw them, along +y."""
    torch.manual_seed(0)
    rays = torch.stack([1.2 * torch.rand(14000) - 0.6, torch.ones(14000), 0.9 * torch.rand(14000) - 0.45], 1)
    depths = torch.where(rays[:, 2] < -0.1, -1.5 / rays[:, 2], 15 + 3 * (8 * rays[:, 0]).sin())
    colors = torch.where(rays[:, 2:] < -0.1, 0.3, 0.7).expand(-1, 3)
    for center, radius in (((-1.6, 6, -0.3), 1.2), ((1.0, 5, -0.6), 0.9), ((3.0, 9, 0.8), 2.0)):
        along = rays @ torch.tensor(center) / rays.square().sum(1)
        inside = radius**2 - (along[:, None] * rays - torch.tensor(center)).square().sum(1)
        depths = torch.where(inside > 0, depths.minimum(along - inside.clamp(min=0).sqrt()), depths)
    camera = look_at(torch.zeros(1, 3), torch.tensor([0.0, 1, 0]), UP, 210, (252, 189))
    return blobs(rays * depths[:, None], 0.009 * depths, colors), camera


def random_turn(seed):
    return quats_to_matrices(torch.randn(4, generator=torch.Generator().manual_seed(seed)))


def moved(splats, turn=None, scale=1.0, shift=(0.0, 0.0, 0.0)):
    turn = torch.eye(3) if turn is None else turn
    return replace(
        splats,
        means=scale * splats.means @ turn.T + torch.tensor(shift),
        quats=matrices_to_quats(turn @ quats_to_matrices(splats.quats)),
        log_scales=splats.log_scales + math.log(scale),
    )


def moved_cameras(cameras, turn=None, scale=1.0, shift=(0.0, 0.0, 0.0)):
    viewmats = cameras.viewmats.clone()
    viewmats[:, :3, :3] = viewmats[:, :3, :3] @ (torch.eye(3) if turn is None else turn.T)
    viewmats[:, :3, 3] = scale * viewmats[:, :3, 3] - viewmats[:, :3, :3] @ torch.tensor(shift)
    return replace(cameras, viewmats=viewmats)


def ring(count=12, radius=4.0, height=2.0, arc=360, target=(0.0, 0.0, 0.8), size=(64, 48)):
    angles = torch.arange(count) * math.radians(arc) / count
    eyes = torch.stack([radius * angles.cos(), radius * angles.sin(), torch.full((count,), height)], 1)
    return look_at(eyes, torch.tensor(target), UP, size[0], size)


def under_dome(scene, count, radius, upper_half=False):
    dome = ball((0.0, 0, 0), radius, count, (0.4, 0.6, 0.9))
    return Splats.concatenate([scene, dome[dome.means[:, 2] > 0] if upper_half else dome])


def avenue(along, across=1):
    """Plots 2 wide, each a lawn with a red ball on it."""
    torch.manual_seed(0)
    plot = Splats.concatenate(
        [
            panel((-1, -1, 0), (2, 0, 0), (0, 2, 0), 0.08, (0.2, 0.5, 0.1)),
            ball((0.0, 0, 0.4), 0.4, 300, (0.8, 0.2, 0.2)),
        ]
    )
    return Splats.concatenate(
        [moved(plot, shift=(2.0 * x, 2.0 * y, 0.0)) for x in range(along) for y in range(across)]
    )


def person():
    """Standing, with shoulders wider than the legs, in an even light."""
    torch.manual_seed(0)

    def limb(start, end, radius, count):
        along = torch.tensor(start).lerp(torch.tensor(end), torch.rand(count, 1))
        return blobs(
            along + radius * normalize(torch.randn(count, 3) * torch.tensor([1, 1, 0.2]), dim=1), 0.015
        )

    parts = [ball((0.0, 0, 1.65), 0.11, 700)]
    for side in (-1, 1):
        parts += [
            limb((0.1 * side, 0, 0.05), (0.09 * side, 0, 0.9), 0.07, 700),
            limb((0.1 * side, 0, 0.04), (0.12 * side, 0.18, 0.04), 0.04, 120),
            limb((0.07 * side, 0, 0.9), (0.09 * side, 0, 1.48), 0.12, 900),
            limb((0.24 * side, 0, 1.45), (0.28 * side, 0, 0.8), 0.045, 400),
        ]
    return Splats.concatenate(parts)
