"""Captures of made scenes."""

import math
from dataclasses import replace

import torch

from gsst.io.images import save_png
from gsst.scene.paths import look_at
from gsst.scene.render import render
from gsst.scene.rotations import matrices_to_quats
from python_tests.gast.scenes import wall
from python_tests.io.samples import write_colmap
from python_tests.io.scenes import rotations


def speckled_wall(half_width=3.0, side=40):
    """Rippled, and with features to match."""
    scene = wall(half_width, side)
    colors = 1.2 * torch.randn(len(scene), 1, 3, generator=torch.Generator().manual_seed(1))
    means = scene.means * torch.tensor([1, 1, 2])
    return replace(scene, means=means, sh=colors, log_scales=scene.log_scales - 0.2)


def arc(count=9, size=(64, 48), shift=(0.0, 0.0)):
    """Cameras 4 from the origin. `shift` moves their principal points."""
    angles = torch.linspace(-1, 1, count) * math.radians(20)
    eyes = 4 * torch.stack([angles.sin(), 0.1 * (9 * angles).cos(), -angles.cos()], 1)
    cameras = look_at(eyes, torch.zeros(3), torch.tensor([0.0, -1, 0]), size[0], size)
    cameras.Ks[:, :2, 2] += torch.tensor(shift)
    return cameras


def write_photos(folder, scene, cameras, alpha=False):
    for view in range(len(cameras)):
        color, _, cover = (image[0] for image in render(scene, cameras[view]))
        if alpha:  # with a glaring colour hidden where it is clear
            color = torch.where(cover[..., None] > 0, color / cover[..., None], torch.tensor([0.0, 1, 0]))
        save_png(torch.dstack([color, cover]) if alpha else color, folder / f"{view:02}.png")


def write_capture(
    folder, scene=None, cameras=None, *, points=True, alpha=False, scale=1.0, lens=None, offset=(0, 0, 0)
):
    """A COLMAP capture. `lens` is a model's name and coefficients, which the photos do not really have."""
    scene, cameras = speckled_wall() if scene is None else scene, arc() if cameras is None else cameras
    write_photos(folder / "images", scene, cameras, alpha)
    model, coefficients = lens or ("PINHOLE", [])
    (fx, _, cx), (_, fy, cy), _ = cameras.Ks[0].tolist()
    quats, offset = matrices_to_quats(cameras.viewmats[:, :3, :3]), torch.tensor(offset).double()
    poses = torch.cat([quats, scale * cameras.viewmats[:, :3, 3] - rotations(quats) @ offset], 1)
    cloud = torch.cat([scale * scene.means + offset, (255 * scene.base_colors.clamp(0, 1)).round()], 1)[
        ::7
    ].tolist()
    write_colmap(
        folder / "sparse/0",
        [(1, None, model, *cameras.sizes[0], [fx, fy, cx, cy, *coefficients])],
        [(f"{view:02}.png", 1, pose) for view, pose in enumerate(poses.tolist())],
        [(*point[:3], *map(int, point[3:])) for point in cloud] if points else [],
        binary=False,
    )
    return folder
