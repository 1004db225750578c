"""What other trainers ask of the rasterizer: details, absgrad, covariances, lenses, culling and layouts."""

import pytest
import torch

from gsst.ops.rasterize_stages import Arguments, Details, Layout, blend, project
from python_tests.ops.dense_rasterizer import covariances, dense_rasterize_with_details, upper_triangles
from python_tests.ops.rasterizer_scenes import (
    assert_agree,
    convert,
    images_and_gradients,
    random_scene,
    through,
    with_covariances,
)

detailed = torch.ops.gsst.rasterize_with_details

# name: (camera model, how the shape is given, colours, options)
CASES = {
    "pinhole": ("pinhole", "quats", (4, 3), {"inverse_depth": True}),
    "culled": ("pinhole", "quats", (3,), {"far": 3.0, "radius_clip": 4.5, "eps2d": 0.1}),
    "no low pass": ("pinhole", "quats", (1,), {"eps2d": 0.0, "near": 0.5}),
    "covariances": ("pinhole", "matrices", (4, 3), {"antialiased": True, "eps2d": 0.5}),
    "ortho": ("ortho", "quats", (9, 3), {"antialiased": True}),
    "ortho, triangles": ("ortho", "triangles", (2,), {}),
    "fisheye": ("fisheye", "quats", (4, 3), {"antialiased": True, "radius_clip": 2.0}),
    "fisheye, triangles, 15 channels": ("fisheye", "triangles", (15,), {"near": 1.0}),
}


def case_scene(name, dtype=torch.float32):
    camera_model, shape, colors, options = CASES[name]
    scene = random_scene(
        20 + list(CASES).index(name), count=37, width=35, height=19, colors=colors, dtype=dtype
    )
    scene = through(camera_model, scene if shape == "quats" else with_covariances(scene))
    if shape == "triangles":
        scene["covars"] = upper_triangles(scene["covars"])
    scene["background"] = torch.stack([scene["background"], 1 - scene["background"]])
    return scene | {"absgrad": torch.full_like(scene["screen_offsets"], 7)} | options


@pytest.mark.parametrize("name", CASES)
def test_matches_the_dense_model(name, device):
    scene = case_scene(name)
    expected = images_and_gradients(dense_rasterize_with_details, scene, dtype=torch.float64)
    actual = images_and_gradients(detailed, scene, device)
    assert 15 < expected["depths"].count_nonzero() < expected["depths"].numel()
    assert torch.equal(actual["radii"], expected["radii"])
    assert_agree(actual, expected, 2e-4)


@pytest.mark.parametrize("name", CASES)
def test_matches_the_dense_model_in_float64(name, needs_doubles):
    scene = case_scene(name, torch.float64)
    expected = images_and_gradients(dense_rasterize_with_details, scene)
    assert_agree(images_and_gradients(detailed, scene), expected, 1e-9)


@pytest.mark.parametrize("name", ["culled", "fisheye, triangles, 15 channels"])
def test_the_plain_operator_takes_the_same_options(name, device):
    scene = case_scene(name)
    expected = images_and_gradients(lambda **given: detailed(**given)[:3], scene, device)
    assert_agree(images_and_gradients(torch.ops.gsst.rasterize, scene, device), expected, 1e-5)


@pytest.mark.parametrize("wanted", ["covars", "colors", "screen_offsets", "absgrad", "background"])
def test_a_gradient_asked_for_alone_is_the_same(wanted, device):
    scene = case_scene("covariances")
    together = images_and_gradients(detailed, scene, device)
    assert_agree(images_and_gradients(detailed, scene, device, wanted={wanted}), together, 1e-4)


def test_the_images_gradient_passes_through_the_centres(device):
    scene = convert(case_scene("pinhole"), lambda tensor: tensor.to(device).requires_grad_())
    color, *_, centers, _ = detailed(**scene)
    leaves = [centers, scene["screen_offsets"], scene["absgrad"]]
    by_centers, by_offsets, absolute = torch.autograd.grad(color.square().sum(), leaves)
    assert by_centers.any() and torch.equal(by_centers, by_offsets)
    assert (absolute >= by_centers.abs() * 0.999).all() and absolute.sum() > 1.5 * by_centers.abs().sum()


def test_a_loss_on_the_details_alone_reaches_the_scene(device):
    scene, wanted = case_scene("fisheye"), {"means", "viewmats", "Ks", "screen_offsets"}
    actual = images_and_gradients(lambda **given: detailed(**given)[4:], scene, device, wanted=wanted)
    expected = images_and_gradients(
        lambda **given: dense_rasterize_with_details(**given)[4:], scene, dtype=torch.float64, wanted=wanted
    )
    assert_agree(actual, expected, 2e-5)


def test_on_its_axis_a_fisheye_is_a_pinhole(device):
    scene = random_scene(count=3, cameras=1, width=20, height=20, colors=(3,))
    scene |= {
        "means": torch.tensor([[0, 0, 2], [1e-6, 0, 3], [0, -1e-20, 4]]),
        "viewmats": torch.eye(4)[None],
    }
    expected = images_and_gradients(detailed, scene, device)
    assert_agree(images_and_gradients(detailed, scene | {"camera_model": "fisheye"}, device), expected, 1e-4)


def test_a_flat_covariance_is_rendered_and_a_broken_one_is_skipped(device):
    scene = random_scene(count=6, cameras=1, width=20, height=20, colors=(3,))
    scene["means"] *= 0.1
    scene["scales"][0] = torch.tensor([0.2, 0, 0])
    scene = with_covariances(scene) | {"screen_offsets": None}
    scene["covars"][2], scene["covars"][3] = -torch.eye(3), torch.diag(torch.tensor([1.0, -1, 1]))
    scene["covars"][4, 0, 1], scene["covars"][5, 2, 2] = torch.nan, torch.inf
    per_gaussian = ("means", "covars", "opacities", "colors")
    sound = scene | {name: scene[name][:2] for name in per_gaussian}
    actual = images_and_gradients(torch.ops.gsst.rasterize, scene, device)
    for name in per_gaussian:
        assert actual[name][0].any() and not actual[name][2:].any(), name
        actual[name] = actual[name][:2]
    expected = images_and_gradients(
        lambda **given: dense_rasterize_with_details(**given)[:3], sound, dtype=torch.float64
    )
    assert_agree(actual, expected, 2e-4)


def test_with_no_low_pass_a_point_is_skipped(device):
    scene = random_scene(count=4, cameras=1, width=20, height=20) | {"eps2d": 0.0}
    scene["means"] *= 0.1
    scene["scales"][:3] = torch.tensor([0, 1e-12, 1e-6])[:, None]
    result = images_and_gradients(detailed, scene, device)
    assert not result["radii"][0, :2].any() and result["radii"][0, 3].all()
    assert all(value.isfinite().all() for value in result.values())


@pytest.mark.parametrize(
    ("layout", "channels"), [("joined", 3), ("joined", 17), ("planar", 3), ("planar", 17)]
)
def test_other_layouts_hold_the_same_images(layout, channels, device):
    scene = random_scene(count=20, width=18, height=11, colors=(channels,))
    scene["background"] = torch.rand(2, channels)

    def rearranged(**values):
        given = Arguments(**values)
        color, depth, alpha = blend(project(given).records, given, layout=getattr(Layout, layout.upper()))
        assert color.is_contiguous()
        return (
            (color[..., :-1], color[..., -1], alpha)
            if layout == "joined"
            else (color.movedim(0, -1), depth, alpha)
        )

    expected = images_and_gradients(torch.ops.gsst.rasterize, scene, device)
    assert_agree(images_and_gradients(rearranged, scene, device), expected, 1e-5)


def test_a_circle_spans_three_deviations_of_the_longest_axis(device):
    scene = through("ortho", random_scene(count=50, cameras=1)) | {
        "viewmats": torch.eye(4)[None],
        "near": 0.0,
    }
    radii = project(
        Arguments(**convert(scene, lambda tensor: tensor.to(device))), Details.CIRCLES
    ).radii.cpu()
    focal = scene["Ks"][0].diagonal()[:2].double()
    on_screen = covariances(scene["quats"], scene["scales"])[:, :2, :2] * focal * focal[:, None]
    least, most = torch.linalg.eigvalsh(on_screen + 0.3 * torch.eye(2)).unbind(1)
    expected = (3 * most.maximum((least + most) / 2 + 0.1**0.5).sqrt()).ceil().int()
    seen = dense_rasterize_with_details(**scene)[5] > 0
    assert 10 < seen.sum() < 50 and torch.equal(radii, expected * seen)


@pytest.mark.slow
def test_absgrad_under_transforms_and_in_an_exported_program():
    scene = case_scene("pinhole")
    tap = scene.pop("absgrad")

    class Loss(torch.nn.Module):
        def forward(self, absgrad, run=detailed):
            return run(**scene, absgrad=absgrad)[0].square().sum()

    def gradient(function, value=tap):
        value = value.clone().requires_grad_()
        return torch.autograd.grad(function(value).sum(), value)[0]

    actual = {
        "func.grad": torch.func.grad(Loss())(tap),
        "vmap": gradient(torch.vmap(Loss()), torch.stack([tap, tap]))[1],
        "export": gradient(torch.export.export(Loss(), (tap,)).run_decompositions().module()),
        "compile": gradient(torch.compile(Loss(), fullgraph=True, backend="aot_eager")),
    }
    expected = gradient(lambda value: Loss()(value, dense_rasterize_with_details))
    assert_agree(actual, dict.fromkeys(actual, expected), 2e-4)


@pytest.mark.slow
def test_opcheck():
    scene = convert(case_scene("covariances"), torch.Tensor.requires_grad_)
    assert set(torch.library.opcheck(detailed.default, (), scene, atol=1e-3, rtol=1e-3).values()) == {
        "SUCCESS"
    }


def test_python_and_the_schema_agree_on_the_arguments():
    declared = detailed.default._schema.arguments
    assert [argument.name for argument in declared] == list(Arguments._fields[:-1])
    defaults = {
        argument.name: argument.default_value for argument in declared if argument.has_default_value()
    }
    assert defaults | {"pair_count": None} == Arguments._field_defaults
