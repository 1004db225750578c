"""Scenes, files and measures that the tests of the formats share."""

import numpy as np
import torch

from gsst import Splats

EXTENSIONS = [".ply", ".compressed.ply", ".spz", ".splat", ".sog"]


def random_splats(count=300, degree=1, seed=0, antialiased=False):
    """A scene that every format can hold without clipping."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low, high, *shape):
        return low + (high - low) * torch.rand(count, *shape, generator=generator)

    sh = torch.cat([uniform(-1.7, 1.7, 1, 3), uniform(-0.5, 0.5, (degree + 1) ** 2 - 1, 3)], dim=1)
    return Splats(uniform(-1, 2, 3), uniform(-1, 1, 4), uniform(-6, -2, 3), uniform(-4, 4), sh, antialiased)


def rotations(quats):
    """[N, 3, 3] by Rodrigues' formula, in float64."""
    quats = torch.nn.functional.normalize(torch.as_tensor(quats).double())
    cross = torch.linalg.cross(torch.eye(3).double()[None], quats[:, None, 1:].expand(-1, 3, 3))
    return torch.eye(3) + 2 * quats[:, :1, None] * cross + 2 * cross @ cross


def covariances(splats):
    axes = rotations(splats.quats) * splats.log_scales.double().exp()[:, None]
    return axes @ axes.mT


def ply_columns(splats):
    """Inria's columns by name, worked out apart from the writer."""
    groups = {
        "f_dc": splats.sh[:, 0],
        "f_rest": splats.sh[:, 1:].transpose(1, 2).flatten(1),
        "scale": splats.log_scales,
        "rot": splats.quats,
    }
    columns = dict(zip("xyz", splats.means.T, strict=True)) | {"opacity": splats.opacity_logits}
    columns |= {f"{name}_{index}": column for name in groups for index, column in enumerate(groups[name].T)}
    return {name: column.numpy().copy() for name, column in columns.items()}


def splats_from_columns(records):
    def stack(names):
        return torch.tensor(np.array([records[name] for name in names], np.float32).T)

    def group(prefix):
        return stack(f"{prefix}_{i}" for i in range(sum(n.startswith(prefix) for n in records.dtype.names)))

    sh = group("f_dc")[:, None]
    if "f_rest_0" in records.dtype.names:
        sh = torch.cat([sh, group("f_rest").unflatten(1, (3, -1)).mT], dim=1)
    return Splats(stack("xyz"), group("rot"), group("scale"), stack(["opacity"])[:, 0], sh)


def write_ply(path, columns, closing=(), **options):
    """Writes named columns with plyfile, a writer independent of ours. `closing` are one-byte elements."""
    from plyfile import PlyData, PlyElement

    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    others = [PlyElement.describe(np.array([(value,)], [(name, "u1")]), name) for name, value in closing]
    PlyData([PlyElement.describe(np.asarray(records), "vertex"), *others], **options).write(str(path))
    return path
