"""`compatible` files, read by the rules of Unity's importer: fixed sizes, and no look at the degree."""

import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData

import gsst
from gsst.scene.world import World
from python_tests.io.scenes import covariances, random_splats


def fifteen_harmonics(splats):
    return torch.nn.functional.pad(splats.sh[:, 1:], (0, 0, 0, 16 - splats.sh.shape[1])).numpy()


@pytest.mark.parametrize("degree", range(5))
def test_a_ply_is_one_table_of_62_floats(tmp_path, caplog, degree):
    extras = {"label": np.ones(300, np.int16)}
    splats = replace(random_splats(degree=degree), world=World(up_axis=2, chirality=1), extras=extras)
    gsst.save(splats, tmp_path / "a.ply", compatible=True)
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    assert header.count(b"property") == header.count(b"property float") == 62
    rest = np.frombuffer(body, "<f4").reshape(300, 62)[:, 9:54].reshape(300, 3, 15)
    assert (rest.transpose(0, 2, 1) == fifteen_harmonics(splats)).all()
    assert PlyData.read(tmp_path / "a.ply").comments == ["Vertical axis: z"]
    assert "columns label" in caplog.text and ("degree 4" in caplog.text) == (degree == 4)


@pytest.mark.parametrize("degree", range(5))
def test_an_spz_is_of_version_2_and_degree_3(tmp_path, degree):
    splats = random_splats(degree=degree)
    splats.quats[:100, 0] = 0  # where x, y and z alone say least about w
    gsst.save(splats, tmp_path / "a.spz", compatible=True)
    raw = gzip.decompress((tmp_path / "a.spz").read_bytes())
    assert struct.unpack_from("<4sIIB", raw) == (b"NGSP", 2, 300, 3)
    rotations, rest = np.split(np.frombuffer(raw, np.uint8, offset=16 + 300 * 16), [300 * 3])
    assert np.abs(rest.reshape(300, 15, 3) / 128 - 1 - fifteen_harmonics(splats)).max() <= 1 / 255
    xyz = rotations.reshape(300, 3) / 127.5 - 1
    quats = torch.tensor(np.column_stack([np.sqrt(1 - np.square(xyz).sum(1)), xyz]))
    expected = covariances(splats)
    errors = (covariances(replace(splats, quats=quats)) - expected).norm(dim=(1, 2)) / expected.norm(
        dim=(1, 2)
    )
    assert errors.max() < 0.03  # about a degree


@pytest.mark.parametrize("extension", [".sog", ".compressed.ply"])
def test_degree_4_comes_to_fit_the_other_formats(tmp_path, extension):
    gsst.save(random_splats(degree=4), tmp_path / f"a{extension}", compatible=True)
    assert gsst.load(tmp_path / f"a{extension}").sh_degree == 3
