"""A 360-degree photo is fitted as the six pinhole faces of a cube."""

import math
from dataclasses import replace

import numpy as np
import torch

from gsst.io.cameras.calibration import PANORAMA, LensModel
from gsst.io.capture import Capture
from gsst.scene.cameras import Cameras

FACE = "CUBE_FACE"
"""The lens model of one face. Its one parameter is the face's place in `_TURNS`."""

# The rows are a face's right, down and forward in the panorama's axes.
_TURNS = {
    "front": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "right": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "back": ((-1, 0, 0), (0, 1, 0), (0, 0, -1)),
    "left": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
    "up": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "down": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
}


def split_panoramas(capture: Capture) -> tuple[Capture, list[int]]:
    """The capture with a view for each face, and the photo that each of its views comes from.

    All the fronts come first, and so on, so that evenly spaced views look every way.
    """
    cameras = capture.cameras
    whole = [photo for photo, lens in enumerate(capture.lenses) if lens.model != PANORAMA]
    panoramas = [photo for photo, lens in enumerate(capture.lenses) if lens.model == PANORAMA]
    if not panoramas:
        return capture, whole
    origins = whole + panoramas * len(_TURNS)
    views, lenses = cameras[origins], [capture.lenses[photo] for photo in origins]
    sizes, names = list(views.sizes), list(views.names)
    for index, (name, turn) in enumerate(_TURNS.items()):
        first = len(whole) + index * len(panoramas)
        for view in range(first, first + len(panoramas)):
            side = max(1, round(sizes[view][0] / math.pi))  # as sharp at its centre as the panorama is
            views.viewmats[view, :3] = torch.tensor(turn).float() @ views.viewmats[view, :3]
            views.Ks[view, :2] = side / 2 * torch.tensor([[1, 0, 1], [0, 1, 1]])
            sizes[view], names[view], lenses[view] = (
                (side, side),
                f"{names[view]} {name}",
                LensModel(FACE, (index,)),
            )
    faces = replace(
        capture,
        cameras=Cameras(views.viewmats, views.Ks, tuple(sizes), tuple(names)),
        photos=tuple(capture.photos[photo] for photo in origins),
        lenses=tuple(lenses),
        masks=capture.masks and tuple(capture.masks[photo] for photo in origins),
    )
    return faces, origins


def panorama_size(side: int) -> tuple[int, int]:
    """The size at which a panorama is as sharp as a face of this side."""
    height = math.ceil(side * math.pi / 2)
    return 2 * height, height


def face_pixels(face: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of a face, the x and y to take it from in a panorama of `panorama_size(side)`."""
    width, height = panorama_size(side)
    across, down = np.meshgrid(*[(np.arange(side) + 0.5) * 2 / side - 1] * 2)
    rays = np.dstack([across, down, np.ones_like(down)]) @ list(_TURNS.values())[face]
    x, y, z = rays.transpose(2, 0, 1)
    columns = (0.5 + np.arctan2(x, z) / (2 * math.pi)) * width - 0.5
    # Columns wrap round, but one pole must not take the other's colour.
    rows = ((0.5 + np.arctan2(y, np.hypot(x, z)) / math.pi) * height - 0.5).clip(1, height - 2)
    return columns.astype(np.float32), rows.astype(np.float32)
