import logging
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData

import gsst
from gsst import GsstError
from gsst.scene.splats import SH_DC
from python_tests.io.scenes import ply_columns, random_splats, splats_from_columns, write_ply


def assert_same(found, expected):
    torch.testing.assert_close(found.tensors(), expected.tensors(), rtol=0, atol=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.ply"


@pytest.mark.parametrize("degree", range(5))
def test_the_degree_is_inferred_from_the_columns(path, degree):
    splats = random_splats(20, degree)
    assert_same(gsst.load(write_ply(path, ply_columns(splats))), splats)


@pytest.mark.parametrize("options", [{}, {"text": True}, {"byte_order": ">"}])
def test_columns_are_read_by_name_and_type(path, options):
    splats = random_splats(20, 3)
    columns = dict(sorted(ply_columns(splats).items()))  # f_rest_10 comes before f_rest_2
    columns = {"label": np.arange(20, dtype=np.uint8), **columns, "x": columns["x"].astype(np.float64)}
    assert_same(gsst.load(write_ply(path, columns, **options)), splats)


def test_comments_padding_and_crlf_in_the_header_change_nothing(path):
    splats = random_splats(20)
    write_ply(path, ply_columns(splats), comments=["not the end_header"], obj_info=["made by a test"])
    header, body = path.read_bytes().split(b"\nend_header\n")
    header = header.replace(b"vertex 20", b"vertex  20   ").replace(b"a test", "Zoë".encode())
    path.write_bytes((header + b"\nend_header\n").replace(b"\n", b"\r\n") + body)
    assert_same(gsst.load(path), splats)


def test_a_binary_file_copied_as_text_is_refused(path):
    write_ply(path, ply_columns(random_splats()))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(GsstError, match="copied as text"):
        gsst.load(path)


def test_output_has_inrias_columns_in_inrias_order(path):
    splats = random_splats(10_000, 3)  # more than one block
    gsst.save(splats, path)
    written = PlyData.read(path)
    names = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2"]
    names += [f"f_rest_{index}" for index in range(45)]
    names += ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
    assert written["vertex"].data.dtype == np.dtype([(name, "<f4") for name in names])
    assert not any(written["vertex"][name].any() for name in ("nx", "ny", "nz"))
    assert_same(splats_from_columns(written["vertex"].data), splats)
    assert_same(gsst.load(path), splats)


def test_infinite_opacities_and_zero_scales_are_clamped_and_kept(path):
    columns = ply_columns(random_splats(20))
    columns["opacity"][:2] = np.inf, -np.inf
    columns["scale_0"][2] = -np.inf
    for index in range(4):
        columns[f"rot_{index}"][3] = 0
    splats = gsst.load(write_ply(path, columns))
    assert len(splats) == 20
    assert splats.opacity_logits[:2].tolist() == [12, -12]
    assert splats.log_scales[2, 0] == -20
    assert splats.quats[3].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("column", ["x", "opacity", "scale_1", "rot_2", "f_rest_3"])
def test_a_nan_drops_its_row_alone_and_is_counted(path, column, caplog):
    splats = random_splats(200)
    columns = ply_columns(splats)
    columns[column][0] = np.nan
    assert_same(gsst.load(write_ply(path, columns)), splats[1:])
    assert "dropped 1 of 200" in caplog.text


def test_saving_filters_rows_and_never_writes_an_empty_scene(path):
    splats = random_splats(200)
    splats.opacity_logits[0] = torch.nan
    gsst.save(splats, path)
    assert PlyData.read(path)["vertex"].count == 199
    assert splats.opacity_logits[0].isnan()
    for useless, cause in ((splats[:1], "NaN"), (splats[:0], "no Gaussians")):
        with pytest.raises(GsstError, match=cause):
            gsst.save(useless, path)
    assert len(gsst.load(path)) == 199


def test_byte_colours_stand_in_for_missing_harmonics(path):
    columns = {
        name: values for name, values in ply_columns(random_splats(2, 0)).items() if "f_dc" not in name
    }
    columns |= {name: np.uint8([value, 0]) for name, value in (("red", 255), ("green", 51), ("blue", 102))}
    colors = gsst.load(write_ply(path, columns)).base_colors
    torch.testing.assert_close(colors, torch.tensor([[1, 0.2, 0.4], [0, 0, 0]]))


def test_flat_gaussians_get_a_thin_third_axis_and_a_warning(path, caplog):
    splats = random_splats(20)
    columns = ply_columns(splats)
    del columns["scale_2"]
    scales = gsst.load(write_ply(path, columns)).log_scales
    assert scales[:, :2].equal(splats.log_scales[:, :2])
    assert (scales[:, 2].exp() < scales[:, :2].exp().amin(1) / 1000).all()
    assert "thin third axis" in caplog.text


def test_linear_opacity_becomes_a_logit(path):
    columns = ply_columns(random_splats(3))
    del columns["opacity"]
    columns["opacity_linear"] = np.float32([0.25, 2.05, 0])
    opacities = gsst.load(write_ply(path, columns)).opacity_logits.sigmoid()
    torch.testing.assert_close(opacities, torch.tensor([0.25, 1, 0]))


def test_mip_splattings_filter_is_baked_into_scale_and_opacity(path):
    splats = random_splats(20)
    widths = torch.linspace(0, 0.02, 20)
    baked = gsst.load(write_ply(path, ply_columns(splats) | {"filter_3D": widths.numpy()}))
    scales = (splats.log_scales.exp() ** 2 + widths[:, None] ** 2).sqrt()
    opacities = splats.opacity_logits.sigmoid() * (splats.log_scales.exp() / scales).prod(1)
    torch.testing.assert_close((baked.log_scales.exp(), baked.opacity_logits.sigmoid()), (scales, opacities))


@pytest.mark.parametrize(
    ("comment", "antialiased"),
    [
        ("SplatRenderMode: mip", True),
        ("postshot.anti_aliasing=1", True),
        ("postshot.anti_aliasing=0", False),
        ("antialiased 1", True),
        ("Antialiased: true", True),
        ("antialiased 0", False),
        ("not antialiased 1", False),
        ("Vertical Axis: z", False),
    ],
)
def test_antialiasing_comments(path, comment, antialiased):
    write_ply(path, ply_columns(random_splats(2)), comments=[comment])
    assert gsst.load(path).antialiased == antialiased


def test_activated_values_get_a_warning_on_the_way_in_and_out(path, caplog):
    raw = random_splats(20)
    gsst.save(raw, path)
    gsst.load(path)
    assert not caplog.records
    gsst.save(
        gsst.Splats(raw.means, raw.quats, raw.log_scales.exp(), raw.opacity_logits.sigmoid(), raw.sh), path
    )
    gsst.load(path)
    assert [(r.levelno, "activated" in r.getMessage()) for r in caplog.records] == [
        (logging.WARNING, True)
    ] * 2


@pytest.mark.parametrize("prefix", ["scalar_", "scal_", "scalar_scal_"])
@pytest.mark.parametrize("options", [{}, {"text": True}])
def test_cloudcompares_prefixed_columns(path, prefix, options):
    splats = random_splats(20, 2)
    columns = {
        name if name in "xyz" else prefix + name: values for name, values in ply_columns(splats).items()
    }
    columns |= {name: np.zeros(20, np.uint8) for name in ("red", "green", "blue", "scalar_label")}
    write_ply(path, columns, **options)
    for source in (path, path.parent):
        assert_same(gsst.load(source), splats)
    assert "scalar_label" in gsst.load(path).extras


@pytest.mark.parametrize("plain_scales", [False, True])
def test_activated_values_are_read_as_such_with_a_warning(path, caplog, plain_scales):
    splats = random_splats()
    scales = splats.log_scales.exp() if plain_scales else splats.log_scales
    write_ply(
        path, ply_columns(replace(splats, opacity_logits=splats.opacity_logits.sigmoid(), log_scales=scales))
    )
    torch.testing.assert_close(gsst.load(path).tensors(), splats.tensors(), rtol=0, atol=1e-4)
    assert "read as activated" in caplog.text


def test_byte_opacities_are_shares_of_255(path):
    columns = ply_columns(random_splats(3)) | {"opacity": np.uint8([51, 255, 0])}
    opacities = gsst.load(write_ply(path, columns)).opacity_logits.sigmoid()
    torch.testing.assert_close(opacities, torch.tensor([0.2, 1, 0]))


def test_equal_opacities_in_0_to_1_are_ambiguous_and_get_a_warning(path, caplog):
    splats = replace(random_splats(), opacity_logits=torch.ones(300))
    assert_same(gsst.load(write_ply(path, ply_columns(splats))), splats)
    assert "opacity_linear" in caplog.text


def test_logits_in_0_to_1_that_gsst_wrote_come_back_as_logits(path, caplog):
    splats = replace(random_splats(), opacity_logits=torch.rand(300))
    gsst.save(splats, path)
    assert_same(gsst.load(path), splats)
    assert not caplog.records


def test_doubles_that_float32_would_spoil_are_refused(path):
    columns = ply_columns(random_splats())
    columns["y"] = columns["y"].astype(np.float64) + 5_400_000  # a UTM northing
    with pytest.raises(GsstError, match="local coordinates"):
        gsst.load(write_ply(path, columns))


@pytest.mark.parametrize(
    ("dropped", "cause"),
    [(("scale", "rot", "f_", "opacity"), "point cloud"), (("rot_3",), "rot_3"), (("f_rest_8",), "8 f_rest")],
)
def test_missing_columns_are_named(path, dropped, cause):
    columns = {
        name: values for name, values in ply_columns(random_splats()).items() if not name.startswith(dropped)
    }
    with pytest.raises(GsstError, match=cause):
        gsst.load(write_ply(path, columns))


@pytest.mark.parametrize("color_ranges", [False, True])
def test_compressed_chunks_with_and_without_colour_ranges(path, color_ranges):
    groups = [("x", "y", "z"), ("scale_x", "scale_y", "scale_z")] + [("r", "g", "b")] * color_ranges
    header = ["ply", "format binary_little_endian 1.0", "element chunk 1"]
    header += [f"property float {end}_{name}" for group in groups for end in ("min", "max") for name in group]
    header += ["element vertex 1"]
    header += [f"property uint packed_{name}" for name in ("position", "rotation", "scale", "color")]
    ranges = [0, 0, 0, 2047, 1023, 2047, -9, -8, -7, -3, -2, -1] + [0, 0, 0, 2, 2, 2] * color_ranges
    words = 5 << 21 | 6 << 11 | 7, 2 << 30 | 511 << 20 | 511 << 10 | 511, 2047 << 21, 0xFF330066
    body = struct.pack(f"<{len(ranges)}f4I", *ranges, *words)
    path.write_bytes("\n".join([*header, "end_header", ""]).encode() + body)
    splats = gsst.load(path)
    assert splats.means[0].tolist() == pytest.approx([5, 6, 7])
    assert splats.log_scales[0].tolist() == pytest.approx([-3, -8, -7])
    assert splats.quats[0].tolist() == pytest.approx([0, 0, 1, 0], abs=1e-3)
    color = np.array([1, 0.2, 0]) * (1 + color_ranges)
    assert splats.sh[0, 0].tolist() == pytest.approx((color - 0.5) / SH_DC, abs=1e-6)
    assert splats.opacity_logits.sigmoid().item() == pytest.approx(0.4)
