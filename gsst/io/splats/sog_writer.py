"""Writes a zipped SOG of version 2, which every SOG viewer opens."""

import json
from io import BytesIO
from math import ceil, sqrt
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import Image

from gsst.io.splats.blocks import for_blocks, map_blocks, map_threads
from gsst.io.splats.codebooks import nearest_codes, scalar_codebook, vector_palette
from gsst.io.splats.fit import Fit, Writer, largest
from gsst.io.splats.gaussians import Gaussians, sigmoid
from gsst.io.splats.packing import bounds, drop_largest, quantize, spatial_order
from gsst.io.splats.sog import PALETTE_COLUMNS, QUAT_TAG

_TOP = (1 << 16) - 1
_MIN_PALETTE, _MAX_PALETTE = 1024, 1 << 16


def _warp(positions: np.ndarray) -> np.ndarray:
    return np.sign(positions) * np.log1p(np.abs(positions), dtype=np.float64)


def prepare(scene: Gaussians, fit: Fit) -> Writer:
    fit.require_degree(3)
    fit.drop_notes()
    low, high = map(_warp, bounds(scene.means))
    half_steps = ((high - low) / (2 * _TOP)).astype(np.float32)
    fit.check_rounding(lambda rows: largest(half_steps * (1 + np.abs(scene.means[rows]))))
    return lambda path: _write(scene, low, high, path)


def _write(scene: Gaussians, low: np.ndarray, high: np.ndarray, path: Path) -> None:
    order = spatial_order(scene.means)  # Neighbouring pixels are then alike, and compress.
    width = 4 * ceil(sqrt(len(scene)) / 4)
    shape = 4 * ceil(len(scene) / width / 4), width
    images = {name: _blank(*shape) for name in ("means_l", "means_u", "quats", "scales", "sh0")}
    scale_codes, color_codes = scalar_codebook(scene.log_scales), scalar_codebook(scene.sh[:, 0])
    steps_per_unit = _TOP / np.where(high > low, high - low, 1)

    def encode(rows: slice) -> None:
        block = scene[rows]
        means_l, means_u, quats, scales, sh0 = (image.reshape(-1, 4)[rows] for image in images.values())
        steps = quantize((_warp(block.means) - low) * steps_per_unit, _TOP, np.uint16)
        means_l[:, :3], means_u[:, :3] = steps & 255, steps >> 8
        places, others = drop_largest(block.quats)
        quats[:, :3], quats[:, 3] = quantize(127.5 * others + 127.5), QUAT_TAG + places
        scales[:, :3] = nearest_codes(block.log_scales, scale_codes)
        sh0[:, :3] = nearest_codes(np.ascontiguousarray(block.sh[:, 0]), color_codes)
        sh0[:, 3] = quantize(255 * sigmoid(block.opacity_logits))

    for_blocks(encode, len(scene))
    meta: dict[str, Any] = {
        "version": 2,
        "asset": {"generator": "gsst"},
        "count": len(scene),
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": scale_codes.tolist(), "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": color_codes.tolist(), "files": ["sh0.webp"]},
    }
    if scene.antialiased:
        meta["model"] = "antialiased"
    if scene.sh_degree:
        images["shN_labels"] = _blank(*shape)
        meta["shN"], centroids = _encode_harmonics(scene, images["shN_labels"].reshape(-1, 4))
    for image in images.values():
        pixels = image.view(np.uint32).reshape(-1)
        pixels[: len(scene)] = pixels.take(order)
    if scene.sh_degree:
        images["shN_centroids"] = centroids
    with ZipFile(path, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same scene gives the same bytes.
        for name, webp in zip(images, map_threads(_webp, images.values()), strict=True):
            archive.writestr(ZipInfo(f"{name}.webp"), webp)
        archive.writestr(ZipInfo("meta.json"), json.dumps(meta))


def _encode_harmonics(scene: Gaussians, label_pixels: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """Fills in the labels, and returns the section of `meta.json` and the palette's image."""
    size = min(max(_MIN_PALETTE, len(scene) // 2), _MAX_PALETTE)
    entries, labels = vector_palette(scene.sh.reshape(len(scene), -1)[:, 3:], size)
    label_pixels[: len(scene), 0], label_pixels[: len(scene), 1] = labels & 255, labels >> 8
    codes = scalar_codebook(entries)
    image = _blank(ceil(len(entries) / PALETTE_COLUMNS), PALETTE_COLUMNS * (scene.sh.shape[1] - 1))
    coded = np.concatenate(
        list(map_blocks(lambda rows: nearest_codes(entries[rows], codes), len(entries), 1024))
    )
    image.reshape(-1, 4)[: entries.size // 3, :3] = coded.reshape(-1, 3)
    files = ["shN_centroids.webp", "shN_labels.webp"]
    return {
        "count": len(entries),
        "bands": scene.sh_degree,
        "codebook": codes.tolist(),
        "files": files,
    }, image


def _blank(height: int, width: int) -> np.ndarray:
    """Opaque black, since browsers may spoil the colour under other alphas."""
    return np.full((height, width), 0xFF000000, "<u4").view(np.uint8).reshape(height, width, 4)


def _webp(pixels: np.ndarray) -> bytes:
    encoded = BytesIO()
    # `exact` keeps the colour under zero alpha. With `lossless`, quality and method are only effort.
    Image.fromarray(pixels).save(encoded, "WEBP", lossless=True, exact=True, quality=0, method=1)
    return encoded.getvalue()
