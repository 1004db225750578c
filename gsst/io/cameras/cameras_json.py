"""Inria's cameras.json. Its `position` and `rotation` are camera to world, whatever its writer calls them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gsst.io.cameras.calibration import Calibration, Sensor
from gsst.io.files import whole_number, writing
from gsst.io.limits import check_camera_count
from gsst.scene.cameras import Cameras


def read(entries: list[Any], path: Path) -> Calibration:
    check_camera_count(len(entries), path)
    sensors = []
    for entry in entries:
        width, height = whole_number(entry["width"], "width"), whole_number(entry["height"], "height")
        center = float(entry.get("cx", width / 2)), float(entry.get("cy", height / 2))
        sensors.append(Sensor(width, height, float(entry["fx"]), float(entry["fy"]), *center))
    rotations = np.array([entry["rotation"] for entry in entries], np.float64).reshape(len(entries), 3, 3)
    positions = np.array([entry["position"] for entry in entries], np.float64).reshape(len(entries), 3, 1)
    names = [str(entry.get("img_name", f"{index:05d}")) for index, entry in enumerate(entries)]
    return Calibration(names, np.concatenate([rotations, positions], axis=2), sensors)


def save_cameras(cameras: Cameras, path: Path | str) -> None:
    """Writes Inria's form, plus `cx` and `cy`: other readers assume a central principal point."""
    poses = torch.linalg.inv(cameras.viewmats.detach().cpu().double())
    names = cameras.names or [f"{index:05d}" for index in range(len(cameras))]
    views = zip(names, cameras.sizes, poses[:, :3].tolist(), cameras.Ks.tolist(), strict=True)
    entries = [
        {
            "id": index,
            "img_name": name,
            "width": width,
            "height": height,
            "position": [row[3] for row in pose],
            "rotation": [row[:3] for row in pose],
            "fx": K[0][0],
            "fy": K[1][1],
            "cx": K[0][2],
            "cy": K[1][2],
        }
        for index, (name, (width, height), pose, K) in enumerate(views)
    ]
    with writing(Path(path)) as temporary:
        temporary.write_text(json.dumps(entries, allow_nan=False))
