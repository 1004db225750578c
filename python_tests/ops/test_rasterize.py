"""The rasterizer's values and gradients, against golden values, a dense model and finite differences."""

import pytest
import torch
from safetensors.torch import load_file

from python_tests.ops.dense_rasterizer import dense_rasterize
from python_tests.ops.rasterizer_scenes import assert_agree, convert, images_and_gradients, random_scene

rasterize = torch.ops.gsst.rasterize

CASES = {
    "degree 0": ({"colors": (1, 3)}, {}),
    "degree 1, inverse depth": ({"colors": (4, 3)}, {"inverse_depth": True, "near": 0.8}),
    "degree 2 of 3": ({"colors": (16, 3), "cameras": 1}, {"sh_degree": 2}),
    "degree 4, antialiased": ({"colors": (25, 3)}, {"antialiased": True}),
    "one channel": ({"colors": (1,), "cameras": 1}, {"background": None, "screen_offsets": None}),
    "three channels": ({"colors": (3,), "cameras": 3, "width": 15, "height": 9}, {}),
    "twenty channels": ({"colors": (20,), "count": 40, "width": 20, "height": 18}, {}),
    "long lists": ({"count": 400, "cameras": 1, "width": 18, "height": 17}, {}),
}


def case_scene(name, **overrides):
    shape, options = CASES[name]
    return random_scene(list(CASES).index(name), **shape, **overrides) | options


@pytest.mark.parametrize("name", CASES)
def test_matches_the_dense_model(name, device):
    scene = case_scene(name)
    expected = images_and_gradients(dense_rasterize, scene, dtype=torch.float64)
    assert_agree(images_and_gradients(rasterize, scene, device), expected, 2e-4)


@pytest.mark.parametrize("name", CASES)
def test_matches_the_dense_model_in_float64(name, needs_doubles):
    scene = case_scene(name, dtype=torch.float64)
    assert_agree(images_and_gradients(rasterize, scene), images_and_gradients(dense_rasterize, scene), 1e-9)


def test_clamped_alpha_and_stopped_pixels_match_the_dense_model(device):
    scene = random_scene(3, count=50, cameras=1, width=20, height=20)
    scene["scales"] = scene["scales"] + 0.5
    scene["opacities"] = torch.tensor([1.0, 0.7, 0.9, 0.6, 0.8]).repeat(10)
    expected = images_and_gradients(dense_rasterize, scene, dtype=torch.float64)
    assert expected["alpha"].median() > 0.999
    assert_agree(images_and_gradients(rasterize, scene, device), expected, 2e-4)


@pytest.mark.parametrize("antialiased", [False, True])
def test_gradients_match_finite_differences(antialiased, needs_doubles):
    scene = random_scene(5, count=8, width=12, height=10, colors=(9, 3), dtype=torch.float64)
    names = [name for name, value in scene.items() if torch.is_tensor(value)]

    def run(*tensors):
        return rasterize(**scene | dict(zip(names, tensors, strict=True)), antialiased=antialiased)

    assert torch.autograd.gradcheck(run, [scene[name].requires_grad_() for name in names], fast_mode=True)


@pytest.mark.parametrize("colors", [(1, 3), (4, 3), (5,)])
def test_a_gradient_asked_for_alone_is_the_same(colors, device):
    scene = random_scene(7, count=24, width=17, height=12, colors=colors)
    together = images_and_gradients(rasterize, scene, device)
    for name in list(together)[3:]:
        assert_agree(images_and_gradients(rasterize, scene, device, wanted={name}), together, 1e-4)


@pytest.mark.parametrize("wanted", [None, {"colors"}, {"sh_rest"}])
def test_fused_activations_and_split_harmonics_match_the_dense_model(wanted, device):
    scene = random_scene(8, count=40, width=24, height=20, colors=(9, 3))
    scene |= {"scales": scene["scales"].log(), "opacities": scene["opacities"].logit()}
    scene |= {"colors": scene["colors"][:, :1], "sh_rest": scene["colors"][:, 1:]}

    def unfused(scales, opacities, colors, sh_rest, **rest):
        colors = torch.cat([colors, sh_rest], 1)
        return dense_rasterize(scales=scales.exp(), opacities=opacities.sigmoid(), colors=colors, **rest)

    expected = images_and_gradients(unfused, scene, dtype=torch.float64)
    assert_agree(
        images_and_gradients(rasterize, scene | {"raw": True}, device, wanted=wanted), expected, 2e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_tile_bounds_lose_no_part_of_long_thin_gaussians(seed, device):
    scene = random_scene(seed, count=12, cameras=1, width=150, height=100, colors=(3,))
    scene["scales"] = torch.tensor([3.0, 0.002, 0.002]).expand(12, 3)
    expected = dense_rasterize(**convert(scene, torch.Tensor.double))[2]
    alpha = rasterize(**convert(scene, lambda tensor: tensor.to(device)))[2].cpu()
    assert (expected > 0).sum() > 500
    # Rounding may move a few samples across the 1/255 cut-off.
    assert ((alpha - expected).abs() > 1e-3).sum() <= 2


def test_matches_the_golden_values(shared, device):
    golden = load_file(shared / "golden/rasterize.safetensors", device=str(device))
    raw = {
        name: golden[name].requires_grad_()
        for name in ("means", "quats", "log_scales", "opacity_logits", "sh")
    }
    height, width = golden["color"].shape[1:]
    opacities = raw["opacity_logits"].sigmoid().flatten()
    color, depth, alpha = rasterize(
        raw["means"], raw["quats"], raw["log_scales"].exp(), opacities, raw["sh"],
        golden["viewmat"][None], golden["K"][None], width, height, golden["background"], inverse_depth=True,
    )  # fmt: skip
    images = {"color": color[0].permute(2, 0, 1), "inverse_depth": depth[0], "alpha": alpha[0]}
    sum((images[name] * golden[f"grad_{name}"]).sum() for name in ("color", "inverse_depth")).backward()
    assert -10 * (images["color"] - golden["color"]).square().mean().log10() > 60
    assert_agree({name: image.detach() for name, image in images.items()}, golden, 2e-3)
    assert_agree({f"grad_{name}": value.grad for name, value in raw.items()}, golden, 3e-2)


def test_a_corner_crop_equals_the_crop_of_the_full_render(device):
    scene = convert(random_scene(2, cameras=1, width=64, height=48), lambda tensor: tensor.to(device))
    # Small Gaussians well in front: those whose Jacobian is clamped beside the crop do not reach into it.
    scene |= {"scales": scene["scales"].clamp(max=0.025), "near": 1.5}
    full = rasterize(**scene)[0]
    Ks = scene["Ks"].clone()
    Ks[:, :2, 2] -= Ks.new_tensor([24, 12])
    crop = rasterize(**scene | {"Ks": Ks, "width": 40, "height": 36})[0]
    assert crop.std((1, 2)).min() > 0.01
    torch.testing.assert_close(crop, full[:, 12:, 24:], atol=1e-4, rtol=0)


def test_cpu_results_are_the_same_on_every_run_and_thread_count(backend):
    if backend != "cpu":
        pytest.skip("the CUDA backward pass adds with atomics")
    scene = random_scene(4, count=20_000, width=200, height=150)
    scene["scales"] *= 0.2
    threads = torch.get_num_threads()
    try:
        runs = []
        for count in (1, 3, 3):
            torch.set_num_threads(count)
            runs.append(images_and_gradients(rasterize, scene))
    finally:
        torch.set_num_threads(threads)
    for run in runs[1:]:
        assert all(torch.equal(run[name], runs[0][name]) for name in run if name != "background")
