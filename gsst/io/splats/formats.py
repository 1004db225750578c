"""Chooses the format: by content when reading, and by extension when writing."""

import logging
import shlex
from collections.abc import Callable
from pathlib import Path

from gsst.errors import GsstError
from gsst.io.files import read_json, reading, writing
from gsst.io.limits import check_gaussian_count
from gsst.io.splats import compressed_ply, dot_splat, gltf, ply, sog, sog_writer, spz
from gsst.io.splats.fit import Fit, Writer
from gsst.io.splats.folders import find_splat_file
from gsst.io.splats.gaussians import Gaussians, mended
from gsst.io.splats.ply_table import PlyTable
from gsst.io.splats.transform import flipped

_WRITERS: dict[str, tuple[str, Callable[[Gaussians, Fit], Writer]]] = {
    ".compressed.ply": ("compressed PLY", compressed_ply.prepare),
    ".ply": ("PLY", ply.prepare),
    ".spz": ("SPZ", spz.prepare),
    ".splat": (".splat", dot_splat.prepare),
    ".sog": ("SOG", sog_writer.prepare),
}
_CONVERTIBLE = (".ksplat", ".lcc", ".lcc2")
_CHECKPOINTS = (".ckpt", ".pt", ".pth")


def split_name(path: Path | str) -> tuple[str, str]:
    """A file's stem and its extension in lower case, where ".compressed.ply" is one extension."""
    path = Path(path)
    extension = next((known for known in _WRITERS if path.name.lower().endswith(known)), path.suffix.lower())
    return path.name[: len(path.name) - len(extension)], extension


def check_format(path: Path | str) -> None:
    """Refuses an output name whose extension is not a format that gsst writes."""
    if split_name(path)[1] not in _WRITERS:
        raise GsstError(
            f"Cannot write {path}: the extension chooses the format. Use one of {', '.join(_WRITERS)}."
        )


def read(path: Path | str, *, flip: bool = False) -> Gaussians:
    file = find_splat_file(path)
    if file is None:
        raise GsstError(
            f"{path} holds no splat. Give a splat file, or the folder that a trainer exported one to; "
            "`gsst reconstruct` makes one from photos."
        )
    kind, reader = _recognise(file)
    with reading(file, kind):
        scene = mended(reader(file), file)
        if scene.world.is_left_handed:
            logging.getLogger("gsst").warning(
                "%s declares left-handed axes, so gsst's pictures of it are mirror images.", file
            )
        return flipped(scene) if flip else scene


def _recognise(path: Path) -> tuple[str, Callable[[Path], Gaussians]]:
    with reading(path, "a splat"):
        if path.exists() and not path.is_file():
            raise GsstError(f"{path} is a pipe or a device. Save the splat to a file first.")
        with path.open("rb") as file:
            start = file.read(256)
    suffix = path.suffix.lower()
    text = start.removeprefix(b"\xef\xbb\xbf")
    if text.split()[:1] == [b"ply"]:
        return "a PLY file", _read_ply
    if start.startswith((spz.MAGIC, spz.GZIP_MAGIC)):
        return "an SPZ file", spz.read
    if start.startswith(b"glTF"):
        return "a glTF file", gltf.read_binary
    if start.startswith(b"PK\x03\x04") and suffix not in _CHECKPOINTS:
        return "a SOG file", sog.read_zip
    if start.startswith(b"version https://git-lfs"):
        raise GsstError(f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")
    if text.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise GsstError(f"{path} is a web page, not a splat. Download the file itself.")
    if not start:
        raise GsstError(f"{path} is empty (0 bytes). Export or download it again.")
    if suffix == ".splat":
        return "a .splat file", dot_splat.read
    if suffix in _CONVERTIBLE:
        raise GsstError(
            f"gsst does not read {suffix} files. Convert this one with "
            f"`npx @playcanvas/splat-transform {shlex.quote(str(path))} scene.ply`."
        )
    if suffix in _CHECKPOINTS:
        raise GsstError(f"{path} is a trainer's checkpoint. Have that trainer export it as a PLY.")
    if suffix in (".json", ".gltf") or text.lstrip().startswith(b"{"):
        return "a SOG or glTF description", _read_description
    raise GsstError(
        f"{path} is not a splat that gsst reads: PLY, compressed PLY, SPZ, .splat, SOG or glTF. "
        "Export or convert it to a Gaussian splat PLY."
    )


def _read_ply(path: Path) -> Gaussians:
    table = PlyTable(path)
    return compressed_ply.read(table) if "chunk" in table.elements else ply.read(table)


def _read_description(path: Path) -> Gaussians:
    document = read_json(path)
    if "means" in document:
        return sog.read_loose(document, path)
    if "lodLevels" in document:
        return sog.read_finest_level(document, path)
    if "asset" in document:
        return gltf.read(document, path)
    raise GsstError(f"{path} is JSON but not a splat. Give the splat file, or a SOG's meta.json.")


def prepare(scene: Gaussians, path: Path, *, compatible: bool = False) -> tuple[Writer, Fit]:
    """Makes every check and writes nothing."""
    check_format(path)
    if not len(scene):
        raise GsstError(f"Cannot write {path}: the scene has no Gaussians.")
    check_gaussian_count(len(scene), path)
    name, prepare_format = _WRITERS[split_name(path)[1]]
    fit = Fit(mended(scene, path), path, name, compatible)
    if compatible and scene.sh_degree > 3:
        fit.scene = fit.scene.with_degree(3)
        fit.losses.append("drops the harmonics of degree 4")
    return prepare_format(fit.scene, fit), fit


def write(scene: Gaussians, path: Path | str, *, compatible: bool = False) -> None:
    path = Path(path)
    writer, fit = prepare(scene, path, compatible=compatible)
    with writing(path) as temporary:
        writer(temporary)
    if fit.losses:
        mode = " with --compatible" if compatible else ""
        advice = "" if split_name(path)[1] == ".ply" else " A plain .ply keeps everything."
        logging.getLogger("gsst").warning(
            "%s: %s%s %s.%s", path, fit.format_name, mode, "; ".join(fit.losses), advice
        )
