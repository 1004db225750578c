"""Where camera files lie, and which reader takes each."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gsst.errors import GsstError
from gsst.io.cameras import cameras_json, colmap, gsplat_world, llff, transforms_json
from gsst.io.cameras.calibration import Calibration
from gsst.io.files import natural_key, read_json, reading
from gsst.io.splats.formats import split_name

_MODEL_FOLDERS = (
    ".",
    "sparse/*",
    "sparse",
    "colmap/sparse/*",
    "colmap/sparse",
    "dense/*/sparse",
    "dense/sparse",
)
_OTHER_FILES = ("transforms.json", "transforms_train.json", "poses_bounds.npy")
# Folders that trainers and exporters put between a project and its splat.
_INNER_FOLDER = re.compile(
    r"iteration_\d+|point_cloud|ply|exports?|outputs?|results?|splats?|sog|\d+_\d+", re.IGNORECASE
)
_MAX_CLIMB = 3
DATAPARSER = "dataparser_transforms.json"


@dataclass(frozen=True, eq=False)
class CameraFile:
    """A decoded camera file. For COLMAP, `path` is the model's images file."""

    path: Path
    calibration: Calibration
    to_original: np.ndarray | None = None  # undoes nerfstudio's `applied_transform`
    points_name: str | None = None  # a point cloud that the file names
    mask_names: tuple[str | None, ...] = ()

    @property
    def is_colmap(self) -> bool:
        return self.path.suffix in (".bin", ".txt")


def read_camera_file(path: Path) -> CameraFile:
    with reading(path, "cameras"):
        path.stat()
        if path.suffix in (".bin", ".txt") and colmap.model_suffix(path.parent):
            return CameraFile(path.with_stem("images"), colmap.read(path.parent, path.suffix))
        if path.suffix == ".npy":
            return CameraFile(path, llff.read(path))
        document = read_json(path) if path.suffix.lower() == ".json" else None
        if isinstance(document, list):
            return CameraFile(path, cameras_json.read(document, path))
        if isinstance(document, dict) and "frames" in document:
            calibration = transforms_json.read(document, path)
            to_original, points = transforms_json.to_original_frame(document), document.get("ply_file_path")
            points_name = None if points is None else str(points)
            return CameraFile(
                path, calibration, to_original, points_name, transforms_json.mask_names(document)
            )
    raise GsstError(
        f"{path} is not a camera file. Give a cameras.json, a transforms.json, a poses_bounds.npy, "
        "or a COLMAP folder that has both its cameras and its images file."
    )


def camera_files_in(folder: Path) -> list[Path]:
    """In order of trust. A trainer wrote cameras.json in the frame of its splat, so that comes first."""
    files = [folder / "cameras.json"]
    # "[0-9]*" is for a path that names the `sparse` folder itself.
    for pattern in (*_MODEL_FOLDERS, *(["[0-9]*"] if folder.name == "sparse" else [])):
        models = [folder] if pattern == "." else sorted(folder.glob(pattern), key=natural_key)
        found = [model / f"images{suffix}" for model in models if (suffix := colmap.model_suffix(model))]
        # COLMAP numbers its models as it finds them, and the first may be a fragment.
        files += sorted(found, key=lambda images: -images.stat().st_size)
    return [file for file in (*files, *(folder / name for name in _OTHER_FILES)) if file.is_file()]


def folders_around(splat: Path) -> list[Path]:
    """The splat's folder, and those above it that by their names belong to the same project."""
    folders = [splat.absolute().parent]
    if splat.name in ("meta.json", "lod-meta.json"):  # Here the folder is the splat.
        folders.append(folders[0].parent)
    while len(folders) <= _MAX_CLIMB and _INNER_FOLDER.fullmatch(folders[-1].name):
        folders.append(folders[-1].parent)
    return folders


def dataparser_files(folders: list[Path]) -> list[Path]:
    """nerfstudio's transforms in these folders, then those of the runs under them, newest first."""
    files = [folder / DATAPARSER for folder in folders]
    for folder in folders:
        files += sorted(folder.glob(f"outputs/*/*/*/{DATAPARSER}"), key=lambda file: file.parent.name)[::-1]
    return [file for file in files if file.is_file()]


def gsplat_normalises(folders: list[Path]) -> bool | None:
    """What the settings of a gsplat run in these folders say of its world, if there are any."""
    for path in (folder / gsplat_world.SETTINGS for folder in folders):
        with suppress(GsstError), reading(path, "gsplat's settings"):
            return gsplat_world.normalises(gsplat_world.read_settings(path))
    return None


def camera_files_beside(splat: Path) -> Iterator[Path]:
    folders = folders_around(splat)
    if (own := splat.with_name(f"{split_name(splat)[0]}.cameras.json")).is_file():
        yield own
    for folder in folders:
        yield from camera_files_in(folder)
    for run in (*folders, *(file.parent for file in dataparser_files(folders))):
        if dataset := _dataset_of(run):
            yield from camera_files_in(dataset) if dataset.is_dir() else [dataset]


def _dataset_of(run: Path) -> Path | None:
    """The capture that a trainer's saved settings name, if it is on this machine."""
    try:
        with reading(run, "a trainer's folder"):
            dataset = None
            if (run / "config.yml").is_file():
                dataset = transforms_json.dataset_of_run(run / "config.yml")
            elif (run / gsplat_world.SETTINGS).is_file():
                named = gsplat_world.read_settings(run / gsplat_world.SETTINGS).get("data_dir")
                dataset = Path(named) if named else None
            elif (run / "cfg_args").is_file():
                found = re.search(r"""source_path=('[^']*'|"[^"]*")""", (run / "cfg_args").read_text())
                dataset = Path(ast.literal_eval(found[1])) if found else None
            # A relative path starts where the trainer was started, which is above its output.
            places = (start / dataset for start in (run, *run.parents) if dataset)
            return next((place for place in places if place.exists()), None)
    except GsstError:
        return None
