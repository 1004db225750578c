"""Turns photos taken through real lenses into pinhole photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from gsst.errors import GsstError
from gsst.io.cameras.calibration import FOUR_RADIAL, LensModel
from gsst.reconstruct.panoramas import FACE, face_pixels, panorama_size

# COLMAP lists these models' coefficients in OpenCV's order, leaving out trailing zeros.
_PERSPECTIVE = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_FISHEYE = ("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE")
_PROBE_SIDE = 65


@dataclass(frozen=True)
class Optics:
    """A lens and its intrinsics in units of the photo's width and height, so that they hold at any size."""

    lens: LensModel
    focal: tuple[float, float]
    center: tuple[float, float]

    @property
    def is_pinhole(self) -> bool:
        return self.lens.model in _PERSPECTIVE and not any(self.lens.distortion)

    @property
    def is_face(self) -> bool:
        return self.lens.model == FACE

    def source_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The size at which to read the photo, to make a pinhole photo of `size`."""
        return panorama_size(size[0]) if self.is_face else size

    def zoom(self) -> float:
        """The least factor on the focal length with which the pinhole photo has no empty or folded edge."""
        if self.lens.model not in (*_PERSPECTIVE, *_FISHEYE, FOUR_RADIAL, FACE):
            raise GsstError(
                f"gsst cannot undistort photos of the lens model {self.lens.model}. "
                "Make pinhole photos with `colmap image_undistorter`, and give its output folder."
            )
        if self.is_pinhole or self.is_face:
            return 1.0
        for zoom in np.geomspace(1, 4, 700):
            x, y = self.source_pixels(zoom, (_PROBE_SIDE, _PROBE_SIDE), corners=True)
            inside = min(x.min(), y.min()) >= -1e-3 and max(x.max(), y.max()) <= _PROBE_SIDE - 1 + 1e-3
            if inside and (np.diff(x, axis=1) > 0).all() and (np.diff(y, axis=0) > 0).all():
                return float(zoom)
        raise GsstError(
            f"The {self.lens.model} lens with coefficients {self.lens.distortion} folds its photo over. "
            "Find the poses again, with a simpler lens model."
        )

    def source_pixels(
        self, zoom: float, size: tuple[int, int], *, corners: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of the pinhole photo, the x and y in a photo of `source_size` to take it from.

        With `corners`, the outermost samples lie on the photo's very edges, not half a pixel within them.
        """
        if self.is_face:
            return face_pixels(int(self.lens.distortion[0]), size[0])
        width, height = np.subtract(size, int(corners))
        shift = 0 if corners else 0.5  # OpenCV puts the centre of the first pixel at 0, not 0.5

        def intrinsics(factor: float) -> np.ndarray:
            across = [self.focal[0] * width * factor, 0, self.center[0] * width - shift]
            down = [0, self.focal[1] * height * factor, self.center[1] * height - shift]
            return np.array([across, down, [0, 0, 1]])

        if self.lens.model == FOUR_RADIAL:
            return _four_radial_pixels(self.lens.distortion, intrinsics(1), intrinsics(zoom), size)
        module, count = (cv2.fisheye, 4) if self.lens.model in _FISHEYE else (cv2, 8)
        coefficients = np.pad(np.array(self.lens.distortion, float), (0, count - len(self.lens.distortion)))
        return module.initUndistortRectifyMap(
            intrinsics(1), coefficients, np.eye(3), intrinsics(zoom), size, cv2.CV_32FC1
        )


def _four_radial_pixels(
    coefficients: tuple[float, ...], lens: np.ndarray, pinhole: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """OpenCV's map for the first three radial terms, plus the fourth, which OpenCV has no place for."""
    k1, k2, k3, k4, p1, p2 = coefficients
    columns, rows = cv2.initUndistortRectifyMap(
        lens, np.array([k1, k2, p1, p2, k3]), np.eye(3), pinhole, size, cv2.CV_32FC1
    )
    x, y = np.meshgrid(*((np.arange(size[axis]) - pinhole[axis, 2]) / pinhole[axis, axis] for axis in (0, 1)))
    term = k4 * (x * x + y * y) ** 4
    return (columns + lens[0, 0] * x * term).astype(np.float32), (rows + lens[1, 1] * y * term).astype(
        np.float32
    )
