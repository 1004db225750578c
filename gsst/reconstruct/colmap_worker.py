"""Runs pycolmap on a folder's `images`, and writes its largest model to `sparse/0`, or turns that model.

This is a program of its own: pycolmap and torch can crash each other in one process, and a subprocess can be
stopped at once. It reads a JSON job on stdin, and prints a line as each stage begins.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

_MOST_FOR_ALL_PAIRS = 120


def find_poses(folder: str, groups: list[dict[str, Any]], in_order: bool, threads: int) -> None:
    """Each of `groups` is one camera: the `names` of its photos, and its `prior` parameters or ""."""
    pycolmap = import_module("pycolmap")  # its type stubs leave out that options may be dictionaries
    images, count = Path(folder, "images"), sum(len(group["names"]) for group in groups)
    masks = {"mask_path": Path(folder, "masks")} if Path(folder, "masks").is_dir() else {}
    pycolmap.set_random_seed(0)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        database = Path(scratch, "database.db")
        print(f"Finding features in {count} pictures.", flush=True)
        for group in groups:
            pycolmap.extract_features(
                database,
                images,
                group["names"],
                pycolmap.CameraMode.SINGLE,
                reader_options={"camera_model": "SIMPLE_RADIAL", "camera_params": group["prior"], **masks},
                extraction_options={"num_threads": threads, "sift": {"max_num_features": 4096}},
            )
        print("Matching them.", flush=True)
        if in_order or count > _MOST_FOR_ALL_PAIRS:  # each with those 1, 2, 4, 8... places on
            pycolmap.match_sequential(database, {"num_threads": threads})
        else:
            pycolmap.match_exhaustive(database, {"num_threads": threads})
        print("Solving for the poses.", flush=True)
        options = {"num_threads": threads, "random_seed": 0, "min_model_size": min(10, max(3, count // 2))}
        models = pycolmap.incremental_mapping(database, images, scratch, options)
    if models:
        target = Path(folder, "sparse", "0")
        target.mkdir(parents=True)
        max(models.values(), key=lambda model: model.num_reg_images()).write(target)


def turn_model(folder: str, rotation: list[list[float]]) -> None:
    pycolmap = import_module("pycolmap")
    model = pycolmap.Reconstruction(Path(folder, "sparse", "0"))
    model.transform(pycolmap.Sim3d([[*row, 0.0] for row in rotation]))
    model.write(Path(folder, "sparse", "0"))


if __name__ == "__main__":
    job = json.load(sys.stdin)
    if job.pop("task") == "find_poses":
        find_poses(**job)
    else:
        turn_model(**job)
