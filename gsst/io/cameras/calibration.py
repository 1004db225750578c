"""What every camera format decodes to: poses, intrinsics and lenses, still in float64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from gsst.io.limits import MAX_IMAGE_SIDE
from gsst.scene.cameras import Cameras
from gsst.scene.settings import Vector

PANORAMA = "EQUIRECTANGULAR"
FOUR_RADIAL = "BROWN4"  # k1, k2, k3, k4, p1, p2, where k4 multiplies r^8 as in no COLMAP model

# Beyond this many times the cameras' spread, float32 is coarser than reconstruction's finest steps.
_FAR_SPREADS = 256
_FAR_UNITS = 100
_ROTATION_TOLERANCE = 0.02  # Matrices printed with two decimals pass.


@dataclass(frozen=True)
class LensModel:
    """A COLMAP camera model, and its parameters after the focal lengths and the principal point."""

    model: str = "PINHOLE"
    distortion: tuple[float, ...] = ()


@dataclass(frozen=True)
class Sensor:
    """The intrinsics of a view, in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: LensModel = LensModel()

    def __post_init__(self) -> None:
        if not 0 < min(self.width, self.height) <= max(self.width, self.height) <= MAX_IMAGE_SIDE:
            raise ValueError(
                f"a camera is {self.width} x {self.height} pixels, where 1 to {MAX_IMAGE_SIDE:,} are possible"
            )
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.lens.distortion)
        if not (self.fx > 1e-6 and self.fy > 1e-6 and all(abs(number) < 1e12 for number in numbers)):
            raise ValueError(f"a camera has impossible intrinsics (focal lengths {self.fx}, {self.fy})")

    @staticmethod
    def panorama(width: int, height: int) -> "Sensor":
        """A 360 degree camera has no focal length. As a pinhole it is the 90 degrees straight ahead."""
        return Sensor(width, height, width / 2, width / 2, width / 2, height / 2, LensModel(PANORAMA))

    def scaled_to(self, width: int, height: int) -> "Sensor":
        x, y = width / self.width, height / self.height
        return Sensor(width, height, self.fx * x, self.fy * y, self.cx * x, self.cy * y, self.lens)


@dataclass(frozen=True, eq=False)
class Calibration:
    names: Sequence[str]
    poses: np.ndarray  # [C, 3, 4] camera to world; x right, y down, z forward
    sensors: Sequence[Sensor]

    def __post_init__(self) -> None:
        if not self.names:
            raise ValueError("it lists no cameras")
        rotations = self.poses[:, :, :3]
        with np.errstate(all="ignore"):
            # A pose may carry a uniform scale, as those of a scaled Blender camera do.
            rotations = rotations / np.cbrt(np.abs(np.linalg.det(rotations)))[:, None, None]
            skew = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
            sound = (skew < _ROTATION_TOLERANCE) & (np.linalg.det(rotations) > 0)
            sound &= (np.abs(self.poses[:, :, 3]) < 1e30).all(axis=1)
        if not sound.all():
            name = self.names[int(sound.argmin())]
            raise ValueError(f"the pose of {name!r} is not a rotation and a finite position")

    def __len__(self) -> int:
        return len(self.names)

    def select(self, views: Sequence[int]) -> "Calibration":
        names, sensors = [self.names[view] for view in views], [self.sensors[view] for view in views]
        return Calibration(names, self.poses[list(views)], sensors)

    def moved(self, matrix: np.ndarray) -> "Calibration":
        """The same views after their world is turned, moved and scaled by a [4, 4] matrix."""
        poses = matrix[:3, :3] @ self.poses
        poses[:, :, 3] += matrix[:3, 3]
        return replace(self, poses=poses)

    def far_offset(self) -> Vector | None:
        """Whole units near the cameras, if those are too far out for float32, as georeferenced ones are."""
        centers = self.poses[:, :, 3]
        middle = np.median(centers, axis=0)
        spread = np.median(np.linalg.norm(centers - middle, axis=1))
        x, y, z = (middle.round() + 0.0).tolist()
        return (x, y, z) if np.abs(middle).max() > max(_FAR_UNITS, _FAR_SPREADS * spread) else None

    def less(self, offset: Vector | None) -> "Calibration":
        """The same views in a world whose origin is at `offset`."""
        poses = self.poses.copy()
        poses[:, :, 3] -= offset or 0
        return replace(self, poses=poses)

    def cameras(self) -> Cameras:
        """Pinholes: lens distortion matters only where photos are used."""
        left, _, right = np.linalg.svd(self.poses[:, :, :3])
        viewmats = np.tile(np.eye(4), (len(self), 1, 1))
        viewmats[:, :3, :3] = (left @ right).transpose(0, 2, 1)
        viewmats[:, :3, 3:] = -viewmats[:, :3, :3] @ self.poses[:, :, 3:]
        Ks = np.array([(s.fx, 0, s.cx, 0, s.fy, s.cy, 0, 0, 1) for s in self.sensors]).reshape(-1, 3, 3)
        sizes = tuple((sensor.width, sensor.height) for sensor in self.sensors)
        return Cameras(torch.tensor(viewmats).float(), torch.tensor(Ks).float(), sizes, tuple(self.names))
