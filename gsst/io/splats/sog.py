"""Reads PlayCanvas's SOG, versions 2 and 3: a `meta.json` and lossless WebP images, zipped or loose."""

import json
import shlex
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from PIL import UnidentifiedImageError

from gsst.errors import GsstError
from gsst.io.files import companion, read_json, whole_number
from gsst.io.image_files import open_image
from gsst.io.limits import check_gaussian_count
from gsst.io.splats.blocks import for_blocks, map_threads
from gsst.io.splats.gaussians import Gaussians, logit, report_opacities_above_one
from gsst.io.splats.packing import BYTES, LOGIT_OF_BYTE, restore_largest

PALETTE_COLUMNS = 64
QUAT_TAG = 252
_SOLID_BYTE = 204  # In version 3 it means opacity 1, and larger bytes mean more.
_SPARE_PIXELS = 1 << 20
_MAX_META_BYTES = 1 << 24

# Gives a named member's bytes, refusing more than a limit.
Fetch = Callable[[str, int], bytes]


def read_zip(path: Path) -> Gaussians:
    with ZipFile(path) as archive:
        metas = [name for name in archive.namelist() if PurePosixPath(name).name == "meta.json"]
        if len(metas) != 1:
            raise GsstError(f"{path} is a zip but not one SOG scene. Unpack it and give the splat inside.")

        def fetch(name: str, limit: int) -> bytes:
            member = archive.getinfo(str(PurePosixPath(metas[0]).parent / name))
            if member.file_size > limit or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValueError(f"{name} is too large, or compressed in an unusual way")
            with archive.open(member) as file:
                return file.read(member.file_size)

        return _read(json.loads(fetch("meta.json", _MAX_META_BYTES)), fetch, path)


def read_loose(meta: Any, path: Path) -> Gaussians:
    def fetch(name: str, limit: int) -> bytes:
        member = companion(path.parent, name)
        if not member.is_file():
            raise GsstError(f"{path} needs {name} beside it. Copy the whole folder.")
        if member.stat().st_size > limit:
            raise ValueError(f"{name} is too large for the count declared")
        return member.read_bytes()

    return _read(meta, fetch, path)


def read_finest_level(meta: Any, path: Path) -> Gaussians:
    """A streamed set (`lod-meta.json`) holds the scene several times over. Level 0 is the whole of it."""
    numbers, nodes = set(), [meta["tree"]]
    while nodes:
        node = nodes.pop()
        nodes += node.get("children", [])
        if finest := node.get("lods", {}).get("0"):
            numbers.add(whole_number(finest["file"], "a file's number"))
    parts: list[Gaussians] = []
    for name in dict.fromkeys(meta["filenames"][number] for number in sorted(numbers)):
        unit = companion(path.parent, name)
        parts.append(read_zip(unit) if unit.suffix == ".sog" else read_loose(read_json(unit), unit))
        check_gaussian_count(sum(map(len, parts)), path)
    if not parts:
        raise ValueError("it has no level 0")
    scene = Gaussians.concatenate(parts)
    return replace(scene, antialiased=meta["model"] == "antialiased") if "model" in meta else scene


def _texels(fetch: Fetch, name: str, count: int) -> np.ndarray:
    """[count, 4] RGBA bytes. The image's size is held against the count before it is decoded."""
    most = 4 * count + _SPARE_PIXELS
    try:
        with open_image(BytesIO(fetch(name, 5 * most)), name, ("WEBP", "PNG")) as image:
            if not count <= image.width * image.height <= most:
                raise ValueError(
                    f"{name} is {image.width} x {image.height}, which does not fit {count:,} rows"
                )
            rgba = image if image.mode == "RGBA" else image.convert("RGBA")
            return np.asarray(rgba).reshape(-1, 4)[:count]
    except UnidentifiedImageError:
        raise ValueError(f"{name} is not a whole WebP image") from None


def _codebook(section: Any) -> np.ndarray:
    """256 values. An entry that is null or absent is NaN, which drops the rows that use it."""
    values = np.array(section["codebook"], np.float32).reshape(-1)[:256]
    return np.pad(values, (0, 256 - len(values)), constant_values=np.nan)


def _read(meta: Any, fetch: Fetch, path: Path) -> Gaussians:
    if "means" not in meta:
        raise ValueError("its meta.json describes no Gaussians")
    version = whole_number(meta.get("version", 1), "version")
    if version not in (2, 3):
        raise GsstError(
            f"{path} is SOG version {version}, and gsst reads 2 and 3. Convert it with "
            f"`npx @playcanvas/splat-transform {shlex.quote(str(path))} scene.ply`."
        )
    count = whole_number(meta["count"], "count")
    check_gaussian_count(count, path)
    degree = whole_number(meta["shN"]["bands"], "bands") if "shN" in meta else 0
    if degree > 3:
        raise ValueError(f"it declares {degree} bands of harmonics")
    names = [*meta["means"]["files"][:2], *(meta[key]["files"][0] for key in ("quats", "scales", "sh0"))]
    names += meta["shN"]["files"][1:2] if degree else []
    low, high, quats, scales, colors, *labels = map_threads(lambda name: _texels(fetch, name, count), names)
    palette = _palette(meta["shN"], fetch, degree, count) if degree else None
    mins, maxs = (np.array(meta["means"][end], np.float64).reshape(3, 1) for end in ("mins", "maxs"))
    warped = mins + (maxs - mins) * np.linspace(0, 1, 1 << 16)
    positions = (np.sign(warped) * np.expm1(np.abs(warped))).astype(np.float32)  # [3, 65536]
    scale_codes, color_codes = _codebook(meta["scales"]), _codebook(meta["sh0"])
    logits = LOGIT_OF_BYTE if version == 2 else logit((BYTES / _SOLID_BYTE) ** 2)
    scene = Gaussians.empty(count, degree, meta.get("model") == "antialiased")

    def decode(rows: slice) -> None:
        block = scene[rows]
        steps = high[rows].astype(np.uint16) << 8 | low[rows]
        for axis in range(3):
            block.means[:, axis] = positions[axis].take(steps[:, axis])
        block.quats[:] = _tagged_quats(quats[rows]) if version == 2 else _exponential_quats(quats[rows])
        block.log_scales[:] = scale_codes.take(scales[rows, :3])
        block.opacity_logits[:] = logits.take(colors[rows, 3])
        if palette is not None:
            entries = labels[0][rows].view("<u4")[:, 0] & (0xFFFF if version == 2 else 0xFFFFFF)
            palette.take(entries, axis=0, out=block.sh, mode="clip")
        block.sh[:, 0] = color_codes.take(colors[rows, :3])

    for_blocks(decode, count)
    if version == 3:
        report_opacities_above_one(int(np.count_nonzero(colors[:, 3] > _SOLID_BYTE)), path)
    return scene


def _palette(section: Any, fetch: Fetch, degree: int, count: int) -> np.ndarray:
    """[entries + 1, K, 3] harmonics. The last entry is zero, for labels that lie past the end."""
    entries, rest = whole_number(section["count"], "the palette's count"), (degree + 1) ** 2 - 1
    if entries > max(2 * count, 1 << 16):
        raise ValueError(f"its palette has {entries:,} entries for {count:,} Gaussians")
    texels = _texels(fetch, section["files"][0], entries * rest).reshape(entries, rest, 4)
    palette = np.zeros((entries + 1, rest + 1, 3), np.float32)
    palette[:-1, 1:] = _codebook(section).take(texels[..., :3])
    return palette


def _tagged_quats(texels: np.ndarray) -> np.ndarray:
    quats = restore_largest(texels[:, 3] & 3, texels[:, :3] / 127.5 - 1)
    quats[texels[:, 3] < QUAT_TAG] = 1, 0, 0, 0
    return quats


def _exponential_quats(texels: np.ndarray) -> np.ndarray:
    vectors = (texels[:, :3].astype(np.float32) - 128) / 127
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.hstack([np.cos(np.pi / 2 * lengths), vectors * (np.pi / 2 * np.sinc(lengths / 2))])
