"""The rasterizer as a torch operator: odd input, refusals, opcheck and compilation."""

import re
from functools import partial

import pytest
import torch

from gsst.ops import rasterize as in_python
from python_tests.ops.dense_rasterizer import dense_rasterize
from python_tests.ops.rasterizer_scenes import convert, images_and_gradients, random_scene, relative_error

rasterize = torch.ops.gsst.rasterize
PER_GAUSSIAN = ("means", "quats", "scales", "opacities", "colors")


def small_scene(**shape):
    return random_scene(**{"count": 20, "width": 20, "height": 18} | shape)


def on(device, scene):
    return convert(scene, lambda tensor: tensor.to(device))


@pytest.mark.parametrize("count", [0, 20])
def test_an_empty_view_gives_the_background_and_zero_gradients(count, device):
    scene = small_scene(count=count)
    scene["viewmats"][:, 2, 3] = -100
    result = images_and_gradients(rasterize, scene, device)
    assert torch.equal(result.pop("color"), scene["background"].double().expand(2, 18, 20, 3))
    assert result.pop("background").all()
    assert not any(value.any() for value in result.values())


@pytest.mark.parametrize(
    ("share", "shape"),
    [
        *((share, {}) for share in (0.001, 0.4, 0.79, 0.8, 3)),
        (
            0.3,
            {"width": 64, "height": 32, "count": 90},
        ),  # eight tiles, and several batches of the shared list
        (0.3, {"colors": (20,)}),
        (0.3, {"cameras": 2}),
    ],
)
def test_a_wrong_guess_at_the_tile_pairs_changes_nothing(share, shape, device):
    scene, count = small_scene(**{"cameras": 1} | shape), in_python.pair_counts(1, device)[0]
    noting = partial(in_python.rasterize, pair_count=count)
    expected, pairs = images_and_gradients(noting, scene, device), int(count)
    assert pairs > 10
    count.fill_(max(1, round(share * pairs)))
    for name, actual in images_and_gradients(noting, scene, device).items():
        tolerance = 0 if name in ("color", "depth", "alpha") else 1e-5  # gradients are summed in any order
        assert relative_error(actual, expected[name]) <= tolerance, name
    assert int(count) == pairs


def test_a_view_that_has_become_empty_forgets_its_pairs(device):
    scene, count = small_scene(cameras=1), in_python.pair_counts(1, device)[0].fill_(50)
    scene["viewmats"][:, 2, 3] = -100
    assert not in_python.rasterize(**on(device, scene), pair_count=count).alpha.any()
    assert int(count) == 0


def test_no_cameras_give_no_images(device):
    result = images_and_gradients(rasterize, small_scene(cameras=0), device)
    assert result["color"].shape == (0, 18, 20, 3)
    assert not result["means"].any()


@pytest.mark.parametrize("scale", [3, 3e4])
def test_one_gaussian_may_cover_the_screen(scale, device):
    scene = small_scene(count=3, cameras=1, width=130, height=90)
    scene["means"][1], scene["scales"][1], scene["opacities"][1] = 0, scale, 0.6
    actual = images_and_gradients(rasterize, scene, device, wanted={"opacities", "colors"})
    expected = images_and_gradients(
        dense_rasterize, scene, dtype=torch.float64, wanted={"opacities", "colors"}
    )
    assert actual["alpha"].min() > 0.4
    assert all(relative_error(actual[name], expected[name]) < 2e-4 for name in actual)


@pytest.mark.parametrize("colors", [(4, 3), (2,)])
@pytest.mark.parametrize("raw", [False, True])
def test_spoiled_gaussians_are_skipped_and_harm_no_others(colors, raw, device):
    spoils = [(name, torch.nan) for name in PER_GAUSSIAN]
    spoils += [(name, torch.inf) for name in ("means", "quats", "scales", "colors")] + [("means", 3e38)]
    bad = len(spoils) + 1
    scene = small_scene(count=bad + 15, colors=colors) | {"screen_offsets": None, "raw": raw}
    scene["means"][:bad] *= 0.1
    clean = scene | {name: scene[name][bad:] for name in PER_GAUSSIAN}
    for row, (name, value) in enumerate(spoils):
        scene[name][row : row + 1].view(-1)[-1] = value
    scene["quats"][bad - 1] = 0

    actual, expected = (
        images_and_gradients(rasterize, scene, device),
        images_and_gradients(rasterize, clean, device),
    )
    for name in PER_GAUSSIAN:
        assert not actual[name][:bad].any(), name
        actual[name] = actual[name][bad:]
    assert all(relative_error(actual[name], expected[name]) < 1e-4 for name in actual)


def test_a_spoiled_camera_sees_nothing_and_harms_no_other(device):
    scene = small_scene()
    expected = rasterize(**on(device, scene))[0]
    scene["viewmats"][0, 1, 1] = torch.nan
    result = images_and_gradients(rasterize, scene, device)
    assert not result["alpha"][0].any()
    assert torch.equal(result["color"][1], expected[1].cpu().double())
    assert all(value.isfinite().all() for value in result.values())


def test_infinite_logits_are_fully_opaque_or_clear(device):
    scene = small_scene() | {"raw": True}
    scene["scales"] = scene["scales"].log()
    signs = torch.tensor([1.0, -1.0]).repeat(10)
    actual = images_and_gradients(rasterize, scene | {"opacities": signs * torch.inf}, device)
    expected = images_and_gradients(rasterize, scene | {"opacities": signs * 50}, device)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)


def test_non_contiguous_tensors_give_the_same_result(device):
    scene = small_scene()

    def strided(**arguments):
        return rasterize(**convert(arguments, lambda tensor: torch.stack([tensor, tensor], -1)[..., 1]))

    actual, expected = (
        images_and_gradients(strided, scene, device),
        images_and_gradients(rasterize, scene, device),
    )
    assert all(relative_error(actual[name], expected[name]) < 1e-5 for name in actual)


def test_images_may_be_changed_in_place_before_the_backward_pass(device):
    scene = on(device, small_scene())
    means = scene["means"].requires_grad_()
    (expected,) = torch.autograd.grad(rasterize(**scene)[0].sum(), means)
    (actual,) = torch.autograd.grad(rasterize(**scene)[0].mul_(2).sum(), means)
    assert relative_error(actual, 2 * expected) < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": torch.zeros(20, 2)}, "means to have shape [*, 3], but got [20, 2]"),
        ({"means": torch.zeros(20, 3).half()}, "but got float16"),
        ({"quats": torch.zeros(19, 4)}, "quats to have shape [20, 4], but got [19, 4]"),
        ({"scales": torch.zeros(20, 3).double()}, "scales to be float32, but got float64"),
        ({"opacities": torch.zeros(20, 1)}, "opacities to have shape [20], but got [20, 1]"),
        ({"colors": torch.zeros(20)}, "colors to have shape [20, *], but got [20]"),
        ({"colors": torch.zeros(20, 3, 16)}, "colors to have shape [20, *, 3], but got [20, 3, 16]"),
        ({"colors": torch.zeros(20, 5, 3)}, "1, 4, 9, 16 or 25 harmonics, but got 5"),
        ({"colors": torch.zeros(20, 3), "sh_degree": 0}, "colors to have shape [20, *, 3], but got [20, 3]"),
        ({"sh_degree": 2}, "sh_degree to be from 0 to 1, but got 2"),
        ({"viewmats": torch.eye(4)}, "viewmats to have shape [*, 4, 4], but got [4, 4]"),
        ({"Ks": torch.zeros(1, 3, 3)}, "Ks to have shape [2, 3, 3], but got [1, 3, 3]"),
        ({"background": torch.zeros(4)}, "background to have shape [3], but got [4]"),
        ({"screen_offsets": torch.zeros(20, 2)}, "screen_offsets to have shape [2, 20, 2], but got [20, 2]"),
        ({"width": 0}, "from 1 to 32768, but got [0, 18]"),
        ({"height": 2**40}, "from 1 to 32768"),
        ({"near": -1.0}, "near to be zero or more"),
        ({"far": 0.001}, "far to be no less than near"),
        ({"eps2d": -0.1}, "eps2d to be finite, and zero or more"),
        ({"radius_clip": torch.nan}, "radius_clip to be zero or more"),
        ({"camera_model": "ftheta"}, "camera_model to be pinhole, ortho or fisheye, but got ftheta"),
        ({"covars": torch.zeros(20, 6)}, "either covars, or quats and scales, to be given, but got both"),
        ({"scales": None}, "either covars, or quats and scales, to be given, but got neither"),
        ({"quats": None, "scales": None, "covars": torch.zeros(20, 9)}, "covars to have shape [20, 6]"),
        ({"background": torch.zeros(3, 3)}, "background to have shape [2, 3], but got [3, 3]"),
        ({"absgrad": torch.zeros(20, 2)}, "absgrad to have shape [2, 20, 2], but got [20, 2]"),
        (
            {"absgrad": torch.zeros(2, 20, 2), "colors": torch.zeros(20, 16), "background": None},
            "colors to have at most 15 channels with absgrad, but got 16",
        ),
    ],
)
def test_wrong_arguments_are_named(change, message, device):
    with pytest.raises(RuntimeError, match=re.escape(message)):
        rasterize(**on(device, small_scene() | change))


def test_tensors_on_two_devices_are_refused(device):
    scene = on(device, small_scene())
    other = "cpu" if device.type == "cuda" else "meta"
    with pytest.raises(RuntimeError, match=f"to be on .*, but got .*{other}"):
        rasterize(**scene | {"quats": scene["quats"].to(other)})


@pytest.mark.parametrize("colors", [(4, 3), (5,)])
@pytest.mark.slow
def test_opcheck(colors, device):
    scene = convert(small_scene(colors=colors), lambda tensor: tensor.to(device).requires_grad_())
    arguments = tuple(scene.values())
    assert set(torch.library.opcheck(rasterize.default, arguments, atol=1e-3, rtol=1e-3).values()) == {
        "SUCCESS"
    }


@pytest.mark.slow
def test_compiles_as_one_graph_forward_and_backward(backend, device):
    scene = small_scene()
    # The emulator checks the kernels; code generation around them is the same as for the CPU.
    compiler = "aot_eager" if backend == "emulator" else "inductor"
    compiled = torch.compile(lambda **inputs: rasterize(**inputs), fullgraph=True, backend=compiler)
    for width in (20, 27):
        resized = scene | {"width": width}
        actual, expected = (images_and_gradients(run, resized, device) for run in (compiled, rasterize))
        assert all(relative_error(actual[name], expected[name]) < 1e-5 for name in actual)
