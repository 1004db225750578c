"""Small files in the formats that gsst reads but does not write."""

import base64
import gzip
import json
import struct
from itertools import pairwise
from zipfile import ZipFile

import numpy as np
import zstandard

import gsst

KHR = "KHR_gaussian_splatting"


def gltf_document(splats, nodes=({"mesh": 0},), color_space="srgb_rec709_display"):
    """The JSON and the one interleaved buffer of a glTF whose first node is the root."""
    attributes = {
        "POSITION": splats.means,
        f"{KHR}:ROTATION": splats.quats.roll(-1, dims=1),
        f"{KHR}:SCALE": splats.log_scales.exp(),
        f"{KHR}:OPACITY": splats.opacity_logits.sigmoid()[:, None],
    }
    for index in range(splats.sh.shape[1]):
        band = int(index**0.5)
        attributes[f"{KHR}:SH_DEGREE_{band}_COEF_{index - band**2}"] = splats.sh[:, index]
    table = np.hstack([values.numpy() for values in attributes.values()])
    accessors, offset = [], 0
    for values in attributes.values():
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[values.shape[1]]
        accessors.append(
            {"bufferView": 0, "byteOffset": offset, "componentType": 5126, "count": len(splats), "type": kind}
        )
        offset += 4 * values.shape[1]
    primitive = {
        "mode": 0,
        "attributes": {name: index for index, name in enumerate(attributes)},
        "extensions": {KHR: {"kernel": "ellipse", "colorSpace": color_space}},
    }
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": list(nodes),
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": table.nbytes, "byteStride": offset}],
        "buffers": [{"byteLength": table.nbytes}],
    }
    return document, table.tobytes()


def write_gltf(path, document, buffer):
    if path.suffix == ".gltf":
        document["buffers"][0].setdefault("uri", "data:;base64," + base64.b64encode(buffer).decode())
        path.write_text(json.dumps(document))
        return path
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    )
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return path


def write_spz4(path, splats, extensions=b""):
    """Version 3's streams in version 4's container."""
    gsst.save(splats, path)
    raw = gzip.decompress(path.read_bytes())
    ends = 16 + len(splats) * np.cumsum([0, 9, 1, 3, 3, 4, splats.sh[0, 1:].numel()])
    streams = [raw[start:end] for start, end in pairwise(ends) if end > start]
    packed = [zstandard.compress(stream) for stream in streams]
    header = b"NGSP" + struct.pack(
        "<I6sBBI12x", 4, raw[8:14], raw[14] | 2 * bool(extensions), len(streams), 32 + len(extensions)
    )
    table = b"".join(
        struct.pack("<QQ", len(small), len(big)) for small, big in zip(packed, streams, strict=True)
    )
    path.write_bytes(header + extensions + table + b"".join(packed))
    return path


def write_sog_folder(folder, splats):
    zipped = folder.with_suffix(".sog")
    gsst.save(splats, zipped)
    with ZipFile(zipped) as archive:
        archive.extractall(folder)
    zipped.unlink()
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path


def write_colmap(folder, cameras, images, points=(), binary=True):
    """A camera is (id, model id, model, width, height, parameters), an image (name, camera, wxyz + t)."""
    folder.mkdir(parents=True, exist_ok=True)
    if not binary:
        lines = {
            "cameras": [" ".join(map(str, (c[0], *c[2:5], *c[5]))) for c in cameras],
            "images": [
                " ".join(map(str, (9 - i, *pose, camera, name))) + "\n" + "1.5 2.5 -1 " * (i % 5)
                for i, (name, camera, pose) in enumerate(images)
            ],
            "points3D": [" ".join(map(str, (i, *point, 0.5, 1, 0))) for i, point in enumerate(points)],
        }
        for name, rows in lines.items():
            (folder / f"{name}.txt").write_text("\n".join(["# A comment", *rows, ""]), encoding="utf-8")
        return folder
    records = {
        "cameras": [struct.pack(f"<IiQQ{len(c[5])}d", *c[:2], *c[3:5], *c[5]) for c in cameras],
        "images": [
            struct.pack("<I7dI", 7 * i, *pose, camera) + name.encode() + struct.pack("<xQ24x", 1)
            for i, (name, camera, pose) in enumerate(images)
        ],
        "points3D": [struct.pack("<Q3d3BdQ16x", i, *point, 0.5, 2) for i, point in enumerate(points)],
    }
    for name, rows in records.items():
        (folder / f"{name}.bin").write_bytes(struct.pack("<Q", len(rows)) + b"".join(rows))
    return folder
