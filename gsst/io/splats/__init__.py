"""Splat files, a module for each format. Only `load` imports torch, so converting a file is quick."""

from pathlib import Path
from typing import TYPE_CHECKING

from gsst.errors import GsstError
from gsst.io.splats import formats
from gsst.io.splats.fit import DoesNotFit
from gsst.io.splats.folders import find_splat_file
from gsst.io.splats.formats import check_format, split_name
from gsst.io.splats.gaussians import MAX_SH_DEGREE, Gaussians
from gsst.profiling import profiled

if TYPE_CHECKING:
    from gsst.scene.splats import Splats

__all__ = ["DoesNotFit", "check_fits", "check_format", "find_splat_file", "load", "save", "split_name"]


@profiled("load scene")
def load(path: Path | str, *, flip: bool = False) -> "Splats":
    """Reads a splat file, a SOG folder or a trainer's output folder, in the file's own frame.

    Rows that hold NaN are dropped, with a notice. `flip` turns the scene half a turn about x, which takes
    an SPZ file stored with y up to the axes of its PLY.
    """
    import torch

    from gsst.scene.splats import Splats

    scene = formats.read(path, flip=flip)
    tensors = {name: torch.from_numpy(array) for name, array in scene.arrays().items()}
    return Splats(**tensors, antialiased=scene.antialiased, world=scene.world, extras=scene.extras)


@profiled("save scene")
def save(splats: "Splats", path: Path | str, *, compatible: bool = False) -> None:
    """Writes the format that the extension names. An earlier file is replaced only by a whole new one.

    Raises `DoesNotFit` if the format cannot hold the scene; smaller losses get a notice. `compatible`
    writes the forms that strict importers need: degree 3, Inria's columns alone, and SPZ version 2.
    """
    formats.write(_as_arrays(splats), path, compatible=compatible)


def check_fits(splats: "Splats", path: Path | str, *, compatible: bool = False) -> None:
    """Raises what `save` would raise for this scene and format, without writing."""
    formats.prepare(_as_arrays(splats), Path(path), compatible=compatible)


def _as_arrays(splats: "Splats") -> Gaussians:
    count = len(splats)
    degree = min(max(splats.sh_degree, 0), MAX_SH_DEGREE) if splats.sh.ndim == 3 else 0
    for name, model in Gaussians.empty(0, degree).arrays().items():
        if (shape := tuple(getattr(splats, name).shape)) != (expected := (count, *model.shape[1:])):
            raise GsstError(f"Splats.{name} has shape {shape}, where {expected} was expected.")
    for name, column in splats.extras.items():
        if column.shape != (count,):
            raise GsstError(
                f"Splats.extras[{name!r}] has shape {column.shape}, and there are {count} Gaussians. "
                "Choose rows with splats[rows], or drop the columns with extras={}."
            )
    arrays = {name: tensor.float().numpy(force=True) for name, tensor in splats.tensors().items()}
    return Gaussians(
        **arrays, antialiased=splats.antialiased, found_sound=False, world=splats.world, extras=splats.extras
    )
