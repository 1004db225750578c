"""What a file says about its axes, and its extra columns, reach the output or a notice."""

import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData

import gsst
from gsst import GsstError, Splats
from gsst.run.digest import digest
from gsst.scene.world import AXES_NAMES, World
from python_tests.io.samples import write_spz4
from python_tests.io.scenes import ply_columns, random_splats, splats_from_columns, write_ply

SAFE_ORBIT = struct.pack("<II3f", 0xADBE0002, 12, -1, 1, 2)


def axes_record(code):
    return struct.pack("<III", 0xADBE0003, 4, code)


def write_spz3(path, splats, extensions):
    gsst.save(splats, path)
    raw = bytearray(gzip.decompress(path.read_bytes()))
    raw[14] |= 2
    path.write_bytes(gzip.compress(raw + extensions))
    return path


def passed_through(source, output, **options):
    splats = gsst.load(source, **options).to("cpu")
    gsst.save(splats[torch.arange(len(splats))], output)
    return output


@pytest.mark.parametrize("write", [write_spz3, write_spz4])
@pytest.mark.parametrize(
    ("code", "up", "left_handed"),
    [(4, (0, 1, 0), False), (6, (0, -1, 0), False), (8, (0, 1, 0), True), (12, (0, 0, 1), False)],
)
def test_spzs_axes_are_read_and_written_again_even_through_a_ply(
    tmp_path, caplog, write, code, up, left_handed
):
    splats = random_splats()
    source = write(tmp_path / "a.spz", splats, SAFE_ORBIT + axes_record(code))
    found = gsst.load(source)
    assert (found.means - splats.means).abs().max() < 1e-3
    assert (found.world.up, "left-handed" in caplog.text) == (up, left_handed)
    assert "0xADBE0002" in caplog.text
    for middle in ("b.spz", "b.ply", "b.compressed.ply"):
        last = passed_through(passed_through(source, tmp_path / middle), tmp_path / "c.spz")
        raw = gzip.decompress(last.read_bytes())
        assert raw[14] == 2 and raw[16 + 300 * 29 :] == axes_record(code)


def test_handedness_is_the_determinant_of_the_axes():
    directions = dict(zip("RUBLDF", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
    for name in AXES_NAMES:
        assert World(name).is_left_handed == (np.linalg.det([directions[letter] for letter in name]) < 0)


def test_a_large_extension_is_skipped_and_a_damaged_one_is_refused(tmp_path):
    large = struct.pack("<II", 0xADBE0004, 3 << 20) + bytes(3 << 20)
    assert (
        gsst.load(write_spz3(tmp_path / "a.spz", random_splats(), large + axes_record(4))).world.axes == "RUB"
    )
    assert gsst.load(write_spz3(tmp_path / "a.spz", random_splats(), axes_record(0))).world.up is None
    with pytest.raises(GsstError, match="extension is damaged"):
        gsst.load(write_spz3(tmp_path / "a.spz", random_splats(), axes_record(4)[:-2]))


@pytest.mark.parametrize(
    ("comment", "up"),
    [
        ("Vertical Axis: z", (0, 0, 1)),
        ("Vertical axis: y", (0, -1, 0)),
        ("Vertical axis: 0 -0.6 0.8", (0, -0.6, -0.8)),
        ("Vertical axis: sideways", None),
    ],
)
def test_the_vertical_comment_is_kept_word_for_word(tmp_path, comment, up):
    source = write_ply(tmp_path / "a.ply", ply_columns(random_splats()), comments=["Made by a test", comment])
    assert gsst.load(source).world.up == (up and pytest.approx(up))
    for name in ("b.ply", "b.compressed.ply"):
        assert PlyData.read(passed_through(source, tmp_path / name)).comments == [comment]


@pytest.mark.parametrize("options", [{}, {"text": True}])
def test_up_axis_and_chirality_stay_elements(tmp_path, options):
    closing = [("up_axis", 2), ("chirality", 1)]
    source = write_ply(tmp_path / "a.ply", ply_columns(random_splats()), closing, **options)
    written = PlyData.read(passed_through(source, tmp_path / "b.ply"))
    assert [(element.name, element[element.name][0]) for element in written.elements[1:]] == closing
    for name in ("c.spz", "c.compressed.ply"):
        assert gsst.load(passed_through(source, tmp_path / name)).world.up == (0, 0, 1)


@pytest.mark.parametrize(
    "world",
    [World("RUB"), World("LFU"), World(up_axis=2), World(up_axis=0), World(None, "Vertical axis: 0.6 0 0.8")],
)
def test_a_flip_keeps_the_declared_up_true(tmp_path, world):
    splats = replace(random_splats(), world=world)
    gsst.save(splats, tmp_path / "a.ply")
    flipped = gsst.load(passed_through(tmp_path / "a.ply", tmp_path / "b.ply", flip=True))
    before, after = (each.means @ torch.tensor(each.world.up) for each in (splats, flipped))
    torch.testing.assert_close(after, before)


@pytest.fixture
def labelled(tmp_path):
    """Each extra column tells its row's x."""
    columns = ply_columns(random_splats(20_000, 0))
    x = columns["x"]
    extras = {
        "label": (100 * x).astype(np.int16),
        "time": x.astype(np.float64),
        "nx": x,
        "ny": x,
        "nz": 0 * x,
    }
    columns["opacity"][5] = np.nan
    return write_ply(tmp_path / "a.ply", extras | columns, byte_order=">")


def test_extra_columns_follow_their_gaussians(tmp_path, labelled):
    splats = gsst.load(labelled)
    rows = torch.randint(len(splats), (20_500,))
    mixed = Splats.concatenate([splats[rows], splats[splats.means[:, 0] > 1], splats[7:9]]).map(torch.clone)
    gsst.save(mixed, tmp_path / "b.ply")
    records = PlyData.read(tmp_path / "b.ply")["vertex"].data
    assert records.dtype.descr[-3:] == [("rot_3", "<f4"), ("label", "<i2"), ("time", "<f8")]
    assert (records["label"] == (100 * records["x"]).astype(np.int16)).all()
    assert (records["time"] == records["x"]).all() and (records["ny"] == records["x"]).all()
    torch.testing.assert_close(splats_from_columns(records).tensors(), mixed.tensors())
    flipped = gsst.load(labelled, flip=True)
    assert (flipped.extras["ny"] == -flipped.extras["nx"]).all()


@pytest.mark.parametrize("extension", [".compressed.ply", ".spz", ".splat", ".sog"])
def test_a_notice_names_what_a_format_has_no_place_for(tmp_path, caplog, extension):
    world = World(up_axis=0, offset=(500000.0, 4700000.0, 300.0))
    splats = replace(random_splats(), world=world, extras={"label": np.arange(300, dtype=np.int32)})
    gsst.save(splats, tmp_path / f"a{extension}")
    assert "drops the columns label" in caplog.text
    is_ply = extension == ".compressed.ply"
    assert ("up is (1, 0, 0)" in caplog.text, "(500000, 4700000, 300)" in caplog.text) == (not is_ply,) * 2


def test_byte_colours_beside_harmonics_are_not_written_stale(tmp_path, caplog):
    colors = {name: np.full(300, 9, np.uint8) for name in ("red", "green", "blue")}
    source = write_ply(tmp_path / "a.ply", ply_columns(random_splats()) | colors)
    assert "red" not in PlyData.read(passed_through(source, tmp_path / "b.ply"))["vertex"].data.dtype.names
    assert "drops the columns red, green, blue" in caplog.text


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        ({"label": np.zeros(5, "f4")}, "300 Gaussians"),
        ({"x": np.zeros(300, "f4")}, "'x'"),
        ({"id": np.arange(300)}, "int64"),
    ],
)
def test_columns_that_cannot_be_written_are_named(tmp_path, extras, cause):
    with pytest.raises(GsstError, match=cause):
        gsst.save(replace(random_splats(), extras=extras), tmp_path / "a.ply")


def test_what_is_carried_leaves_a_checkpoints_digest_alone():
    splats = random_splats()
    carrying = replace(splats, world=World("RUB"), extras={"label": np.zeros(300)})
    assert digest(carrying) == digest(splats.tensors() | {"antialiased": False})
