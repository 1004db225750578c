"""The views that are scored, none of which was trained on, and what a scene looks like from one."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.scene.cameras import Cameras
from gsst.scene.paths import Rig, camera_path
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.visibility import spread_indices

COVERED_ALPHA = 0.5
RANGE_DEGREES = {"short": 2.0, "long": 14.0}
_PATH_FRAMES = 3600


@dataclass(frozen=True, eq=False)
class Shot:
    camera: Cameras  # one view
    color: Tensor  # [H, W, 3] in 0..1, on black
    depth: Tensor  # [H, W] along the optical axis
    covered: Tensor  # [H, W] bool

    @staticmethod
    def of(splats: Splats, camera: Cameras, near: float) -> "Shot":
        camera = camera.to(splats.device)
        color, depth, alpha = (part[0] for part in render(splats, camera, near=near))
        return Shot(camera, color.clamp(0, 1), depth / alpha.clamp(min=1e-6), alpha > COVERED_ALPHA)

    def covered_cells(self, features: Tensor, share: float = 0.9) -> Tensor:
        """[h, w] whether over `share` of the pixels under each cell of an [h, w, C] map are covered."""
        height, width, _ = features.shape
        return functional.adaptive_avg_pool2d(self.covered[None].float(), (height, width))[0] > share


@dataclass(frozen=True, eq=False)
class Station:
    """A new view, and for each range a second one to compare it with."""

    camera: Cameras
    partners: dict[str, Cameras]
    degrees: dict[str, float]  # how far apart they turned out to be


def choose_stations(splats: Splats, cameras: Cameras, count: int, depth: float) -> list[Station]:
    """Evenly spaced along a smooth path among `cameras`, which see the scene `depth` away.

    Partners are set by angle, not by frame, so that a range means the same on a short path and a long one.
    """
    path = camera_path(splats, cameras, frames=_PATH_FRAMES)
    rig, frames, stations = Rig.of(path), torch.arange(_PATH_FRAMES), []
    for frame in spread_indices(_PATH_FRAMES, count):
        turns = (rig.axes[:, 2] @ rig.axes[frame, 2]).clamp(-1, 1).acos()
        moves = (rig.eyes - rig.eyes[frame]).norm(dim=1) / depth
        apart = torch.maximum(turns, moves) * (180 / math.pi)
        partners = {}
        for name, degrees in RANGE_DEGREES.items():
            # The closest frame along the path that is far enough, or else the farthest there is.
            far_enough = frames[apart >= apart.max().clamp(max=degrees)]
            partners[name] = int(far_enough[(far_enough - frame).abs().argmin()])
        stations.append(
            Station(
                path[frame],
                {name: path[partner] for name, partner in partners.items()},
                {name: float(apart[partner]) for name, partner in partners.items()},
            )
        )
    return stations
