"""Cameras and sparse depths from a scene's COLMAP model, in the frame and scale that VGGT predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.cameras import colmap
from gsst.io.cameras.camera_files import camera_files_in
from gsst.io.images.photos import match_by_name
from gsst.scene.rotations import matrices_to_quats
from gsst.stylos.training.framing import Framing
from gsst.stylos.training.sequences import FrameFolder

_FARTHEST = 10  # times a view's median depth; points beyond are mostly mismatches


@dataclass(frozen=True, eq=False)
class Labels:
    """What a teacher says of a batch, or without the batch axis of one scene."""

    poses: Tensor  # [4 or 1, B, V, 9]: for each round of the camera head, or for all
    depth: Tensor  # [B, V, H, W]
    known: Tensor  # [B, V, H, W] bool


@dataclass(frozen=True, eq=False)
class PosedFrame:
    viewmat: np.ndarray  # [4, 4]
    size: tuple[int, int]
    half_view: np.ndarray  # [2] tangents of half the fields of view, across and down
    places: np.ndarray  # [n, 2] where it saw points, as shares of its size
    points: np.ndarray  # [n, 3] those points, from the camera


def colmap_model(scene: FrameFolder) -> Path:
    """The model's images file."""
    for file in camera_files_in(scene.folder):
        if file.suffix in (".bin", ".txt"):
            return file
    raise GsstError(
        f"{scene.folder} has no COLMAP model, which teacher = colmap needs. Leave that scene out, "
        "use teacher = vggt, or set pose-weight and depth-weight to 0."
    )


@lru_cache(maxsize=16)
def posed_frames(scene: FrameFolder) -> dict[Path, PosedFrame]:
    """The frames that COLMAP placed and that see points, in order."""
    model = colmap_model(scene)
    calibration, sightings = colmap.read_sightings(model.parent, model.suffix)
    cameras, frames = calibration.cameras(), {}
    for view, path in match_by_name(calibration.names, scene.frames, scene.frame_folder).items():
        viewmat, seen = cameras.viewmats[view].double().numpy(), sightings[view]
        points = seen[:, 2:] @ viewmat[:3, :3].T + viewmat[:3, 3]
        if (ahead := points[:, 2] > 0).any():
            kept = ahead & (points[:, 2] < _FARTHEST * np.median(points[ahead, 2]))
            half_view = np.divide(cameras.sizes[view], 2 * cameras.Ks[view].diagonal()[:2].numpy())
            frames[path] = PosedFrame(viewmat, cameras.sizes[view], half_view, seen[kept, :2], points[kept])
    if not frames:
        raise GsstError(
            f"{model} has no view that sees points and is named like a frame in {scene.frame_folder}."
        )
    return {path: frames[path] for path in scene.frames if path in frames}


def scene_labels(frames: Sequence[PosedFrame], framing: Framing) -> Labels:
    """The first camera is the world, and the points lie at a mean distance of 1 from it."""
    viewmats = np.stack([frame.viewmat for frame in frames]) @ np.linalg.inv(frames[0].viewmat)
    pairs = zip(frames, viewmats, strict=True)
    world = np.concatenate([(frame.points - viewmat[:3, 3]) @ viewmat[:3, :3] for frame, viewmat in pairs])
    unit = np.linalg.norm(world, axis=1).mean()
    if framing.mirrored:
        viewmats = viewmats * np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])
    quats = matrices_to_quats(torch.from_numpy(viewmats[:, :3, :3])).roll(-1, 1).numpy()
    views = [2 * np.arctan(frame.half_view * framing.shares(frame.size))[::-1] for frame in frames]
    poses = np.hstack([viewmats[:, :3, 3] / unit, np.where(quats[:, 3:] < 0, -quats, quats), views])
    depth = torch.from_numpy(np.stack([_sparse_depth(frame, framing) for frame in frames]) / unit).float()
    return Labels(torch.from_numpy(poses).float()[None], depth, depth > 0)


def pixels_of(frame: PosedFrame, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    """The points within the view: the index of each one's pixel, and its depth."""
    places = (frame.places - 0.5) / framing.shares(frame.size) * (-1 if framing.mirrored else 1, 1) + 0.5
    inside = ((places >= 0) & (places < 1)).all(axis=1)
    columns, rows = (places[inside] * framing.size).astype(int).T
    return rows * framing.size[0] + columns, frame.points[inside, 2]


def _sparse_depth(frame: PosedFrame, framing: Framing) -> np.ndarray:
    """[H, W]: the mean depth of each pixel's points, or 0."""
    (pixels, depths), (width, height) = pixels_of(frame, framing), framing.size
    sums, counts = (np.bincount(pixels, weights, width * height) for weights in (depths, None))
    return (sums / counts.clip(1)).reshape(height, width)
