"""LLFF's poses_bounds.npy. Poses stay in their own world: NeRF's recentring is not applied."""

from pathlib import Path

import numpy as np

from gsst.io.cameras.calibration import Calibration, Sensor
from gsst.io.files import map_array
from gsst.io.limits import check_camera_count


def read(path: Path) -> Calibration:
    """The file has no names. Its rows follow the sorted photos, and are named by their number."""
    rows = map_array(path)
    if rows.ndim != 2 or rows.shape[1] != 17:
        raise ValueError(f"its shape is {rows.shape}, not (N, 17)")
    check_camera_count(len(rows), path)
    matrices = np.array(rows[:, :15], np.float64).reshape(-1, 3, 5)
    sensors = [
        Sensor(round(width), round(height), focal, focal, width / 2, height / 2)
        for height, width, focal in matrices[:, :, 4].tolist()
    ]
    poses = matrices[:, :, [1, 0, 2, 3]] * (1, 1, -1, 1)  # The columns are down, right and back.
    return Calibration([f"{index:07d}" for index in range(len(rows))], poses, sensors)
