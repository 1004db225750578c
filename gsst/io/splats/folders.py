"""Finds the splat in a trainer's output folder."""

import re
from pathlib import Path

from gsst.errors import GsstError
from gsst.io.files import natural_key, read_json, reading
from gsst.io.splats.ply import holds_splats
from gsst.io.splats.ply_table import PlyTable

_SUFFIXES = (".ply", ".spz", ".sog", ".splat", ".glb", ".gltf", ".ksplat")
# Where trainers save, in order of trust. Among the matches of one pattern the last step wins.
_TRAINER_PATTERNS = (
    "point_cloud/iteration_*/point_cloud.ply",  # Inria and its descendants
    "iteration_*/point_cloud.ply",
    "ply/point_cloud_*.ply",  # gsplat
    "point_cloud.ply",
    "splat.ply",  # nerfstudio and OpenSplat
    "exports/splat/splat.ply",
)


def _is_splat(path: Path) -> bool:
    """Captures and trainers keep plain point clouds too. A damaged file counts, so that it is reported."""
    try:
        with reading(path, "a splat"):
            if path.suffix == ".json":
                return "means" in read_json(path)
            return path.suffix.lower() != ".ply" or holds_splats(PlyTable(path))
    except GsstError:
        return path.suffix != ".json"


def find_splat_file(path: Path | str) -> Path | None:
    """The file that `load` reads for this path, or None for a folder that holds no splat."""
    path = Path(path)
    if not path.is_dir():
        return path
    if (path / "lod-meta.json").is_file():
        return path / "lod-meta.json"
    for pattern in ("meta.json", *_TRAINER_PATTERNS):
        steps = [file for file in path.glob(pattern) if not re.search(r"iteration_\d+\D", file.parent.name)]
        if found := [file for file in steps if _is_splat(file)]:
            return max(found, key=natural_key)
    with reading(path, "a folder"):
        files = [file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.is_file()]
    found = sorted((file for file in files if file.name[0] != "." and _is_splat(file)), key=natural_key)
    # Brush and others number their exports by step. Other numbered files may be different scenes.
    if len(found) > 1 and not all(
        re.fullmatch(r"(export|splat|point_cloud)_\d+\.ply", f.name) for f in found
    ):
        names = ", ".join(file.name for file in found[:5])
        raise GsstError(f"{path} holds {len(found)} splats ({names}). Give the path of one.")
    return found[-1] if found else None
