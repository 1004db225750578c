"""The .splat format: 32 bytes a Gaussian, with no header and no view-dependent colour."""

from pathlib import Path

import numpy as np

from gsst.io.files import stream_to
from gsst.io.limits import check_gaussian_count
from gsst.io.splats.blocks import for_blocks, map_blocks
from gsst.io.splats.fit import Fit, Writer
from gsst.io.splats.gaussians import SH_DC, Gaussians, sigmoid
from gsst.io.splats.packing import BYTES, LOGIT_OF_BYTE, quantize, unit
from gsst.io.splats.ply_table import read_records

_RECORD = np.dtype(
    [("mean", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1"), ("quat", "u1", 4)]
)
_DC_OF_BYTE = ((BYTES / 255 - 0.5) / SH_DC).astype(np.float32)
_QUAT_OF_BYTE = (BYTES / 127.5 - 1).astype(np.float32)


def read(path: Path) -> Gaussians:
    count, surplus = divmod(path.stat().st_size, _RECORD.itemsize)
    if surplus:
        raise ValueError("its size is not a multiple of 32 bytes, so it is truncated or of another format")
    check_gaussian_count(count, path)
    with path.open("rb") as file:
        _check_plausible(read_records(file, 0, _RECORD, slice(0, min(count, 4096))))
        scene = Gaussians.empty(count, 0)

        def decode(rows: slice) -> None:
            block, records = scene[rows], read_records(file, 0, _RECORD, rows)
            block.means[:] = records["mean"]
            block.log_scales[:] = np.log(np.abs(records["scale"]))
            block.sh[:, 0] = _DC_OF_BYTE.take(records["rgb"])
            block.opacity_logits[:] = LOGIT_OF_BYTE.take(records["alpha"])
            block.quats[:] = unit(_QUAT_OF_BYTE.take(records["quat"]))

        for_blocks(decode, count)
    return scene


def _check_plausible(records: np.ndarray) -> None:
    """With no header, only the numbers tell a splat from any other file of this size."""
    lengths = np.linalg.norm(_QUAT_OF_BYTE.take(records["quat"]), axis=1)
    is_rotation = (np.abs(lengths - 1) < 0.1) | (lengths < 0.02)
    if np.mean(is_rotation & (records["scale"] >= 0).all(axis=1)) < 0.5:
        raise ValueError("its bytes are not scales and rotations, so it is of another format")


def prepare(scene: Gaussians, fit: Fit) -> Writer:
    if scene.antialiased:
        fit.refuse("cannot mark a scene as antialiased, so viewers would draw this one too thick")
    if scene.sh_degree:
        fit.losses.append("drops view-dependent colour")
    fit.drop_notes()
    bound = (0.5 + 0.5 / 255) / SH_DC
    fit.count_clipped(scene.sh[:, 0], -bound, bound, "colour")

    def encode(rows: slice) -> np.ndarray:
        block = scene[rows]
        records = np.empty(len(block), _RECORD)
        records["mean"], records["scale"] = block.means, np.exp(block.log_scales)
        records["rgb"] = quantize(255 * SH_DC * block.sh[:, 0] + 127.5)
        records["alpha"] = quantize(255 * sigmoid(block.opacity_logits))
        records["quat"] = quantize(127.5 * unit(block.quats) + 127.5)
        return records.view(np.uint8)

    return lambda path: stream_to(path, (records.data for records in map_blocks(encode, len(scene))))
