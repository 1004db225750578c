"""Inria's interface, against the dense model, its kernels' golden values, and a client that gsplat wrote."""

import sys

import pytest
import torch
from safetensors.torch import load_file

from gsst.compat import diff_gaussian_rasterization
from gsst.compat.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from python_tests.ops.dense_rasterizer import covariances, dense_rasterize, upper_triangles
from python_tests.ops.rasterizer_scenes import (
    assert_agree,
    convert,
    images_and_gradients,
    plain_Ks,
    random_scene,
)

WIDTH, HEIGHT = 37, 21


def settings_for(viewmat, K, background, width=WIDTH, height=HEIGHT, **changes):
    """As a trainer builds them, with a principal point that may be off centre."""
    to_clip = K.new_tensor([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1.0001], [0, 0, 1]])
    projection = to_clip @ K @ viewmat[:3] + torch.diag(K.new_tensor([0, 0, -0.01]), 1)
    tangents = (width / 2 / K[0, 0].item(), height / 2 / K[1, 1].item())
    pose = {"viewmatrix": viewmat.T, "projmatrix": projection.T, "campos": viewmat.inverse()[:3, 3]}
    return GaussianRasterizationSettings(
        height, width, *tangents, background, 1.0, sh_degree=1, prefiltered=False, debug=False, **pose
    )._replace(**changes)


def inria_scene(colors=(9, 3)):
    scene = random_scene(6, count=40, cameras=1, width=WIDTH, height=HEIGHT, colors=colors)
    scene["means"][0] = scene["viewmats"][0].inverse()[:3] @ torch.tensor([0, 0, 0.15, 1])  # too near
    return scene | {"screen_offsets": torch.zeros(40, 3)}


def call(changes=None, **overrides):
    scene = inria_scene()
    settings = settings_for(scene["viewmats"][0], scene["Ks"][0], scene["background"])
    gaussians = {"shs": scene["colors"], "scales": scene["scales"], "rotations": scene["quats"]} | overrides
    rasterizer = GaussianRasterizer(settings._replace(**changes(settings) if changes else {}))
    return rasterizer(
        scene["means"], gaussians.pop("means2D", None), scene["opacities"][:, None], **gaussians
    )


@pytest.mark.parametrize("antialiasing", [False, True])
@pytest.mark.parametrize("form", ["shs", "dc", "colors_precomp", "cov3D_precomp"])
def test_matches_the_dense_model(form, antialiasing, device):
    scene = inria_scene((3,) if form == "colors_precomp" else (9, 3))

    def ours(means, quats, scales, opacities, colors, viewmats, Ks, background, screen_offsets, **_):
        Ks = plain_Ks(Ks)
        settings = settings_for(viewmats[0], Ks[0], background, scale_modifier=0.8, antialiasing=antialiasing)
        shape = {"scales": scales, "rotations": quats}
        gaussians = {
            "shs": {"shs": colors, **shape},
            "dc": {"dc": colors[:, :1], "shs": colors[:, 1:], **shape},
            "colors_precomp": {"colors_precomp": colors, **shape},
            "cov3D_precomp": {
                "shs": colors,
                "cov3D_precomp": upper_triangles(covariances(quats, 0.8 * scales)),
            },
        }[form]
        color, radii, depth = GaussianRasterizer(settings)(
            means, screen_offsets, opacities[:, None], **gaussians
        )
        assert color.is_contiguous() and radii.dtype == torch.int32 and radii.shape == (40,) and radii[0] == 0
        return color, depth

    def model(scales, screen_offsets, **rest):
        in_pixels = screen_offsets[None, :, :2] * torch.tensor([WIDTH / 2, HEIGHT / 2])
        options = {"sh_degree": 1, "inverse_depth": True, "near": 0.2, "antialiased": antialiasing}
        color, depth, _ = dense_rasterize(scales=0.8 * scales, screen_offsets=in_pixels, **rest, **options)
        return color[0].permute(2, 0, 1), depth

    expected = images_and_gradients(model, scene, dtype=torch.float64)
    assert_agree(images_and_gradients(ours, scene, device), expected, 2e-4)


def test_fixed_cameras_give_the_image_of_learnt_ones():
    def learnt(settings):
        return {name: getattr(settings, name).requires_grad_() for name in ("viewmatrix", "projmatrix")}

    torch.testing.assert_close(call(), call(learnt), atol=1e-4, rtol=0)


def test_means2d_alone_may_need_a_gradient():
    alone, together = (torch.zeros(40, 3, requires_grad=True) for _ in range(2))
    call(means2D=alone)[0].square().sum().backward()
    call(means2D=together, scales=inria_scene()["scales"].requires_grad_())[0].square().sum().backward()
    assert alone.grad[:, :2].any() and not alone.grad[:, 2].any()
    torch.testing.assert_close(alone.grad, together.grad)


def test_matches_the_golden_values_of_inrias_kernels(shared, device):
    golden = load_file(shared / "golden/rasterize.safetensors", device=str(device))
    names = ("means", "quats", "log_scales", "opacity_logits", "sh")
    means, quats, log_scales, logits, sh = (golden[name].requires_grad_() for name in names)
    camera = (golden["viewmat"], golden["K"], golden["background"], *golden["color"].shape[:0:-1])
    color, _, depth = GaussianRasterizer(settings_for(*camera, sh_degree=3, antialiasing=False))(
        means3D=means,
        means2D=None,
        shs=sh,
        opacities=logits.sigmoid(),
        scales=log_scales.exp(),
        rotations=quats,
    )
    ((color * golden["grad_color"]).sum() + (depth * golden["grad_inverse_depth"]).sum()).backward()
    assert_agree({"color": color.detach(), "inverse_depth": depth[0].detach()}, golden, 2e-3)
    assert_agree({f"grad_{name}": golden[name].grad for name in names}, golden, 3e-2)


def test_gsplats_wrapper_of_the_first_release_runs_on_it(monkeypatch):
    gsplat = pytest.importorskip("gsplat", reason="needs gsplat 1.5, which tools/test installs")
    monkeypatch.setitem(sys.modules, "diff_gaussian_rasterization", diff_gaussian_rasterization)
    scene = inria_scene((3,))
    del scene["screen_offsets"], scene["background"]
    scene["Ks"][0, :2, 2] = torch.tensor([WIDTH / 2, HEIGHT / 2])
    expected = dense_rasterize(**convert(scene, torch.Tensor.double), near=0.2)[0]
    assert_agree(
        {"color": gsplat.rasterization_inria_wrapper(**scene)[0].detach()}, {"color": expected}, 1e-4
    )


def test_mark_visible_applies_the_near_plane():
    scene = inria_scene()
    viewmat = scene["viewmats"][0]
    points = torch.tensor([[0, 0, -1, 1], [0, 0, 0.19, 1], [9, 0, 0.21, 1]]) @ viewmat.inverse()[:3].T
    rasterizer = GaussianRasterizer(settings_for(viewmat, scene["Ks"][0], scene["background"]))
    assert rasterizer.markVisible(points).tolist() == [False, False, True]


def test_a_camera_far_from_the_origin_is_accepted():
    scene = inria_scene()
    viewmat = scene["viewmats"][0]
    viewmat[:3, 3] = torch.tensor([3e4, -5e4, 1e4])
    rasterizer = GaussianRasterizer(settings_for(viewmat, scene["Ks"][0], scene["background"]))
    ahead = viewmat.inverse()[None, :3] @ torch.tensor([0, 0, 5.0, 1])
    shape = {"scales": torch.ones(1, 3), "rotations": torch.ones(1, 4)}
    assert rasterizer(ahead, None, torch.ones(1, 1), torch.ones(1, 4, 3), **shape)[1] > 0


def shifted(matrix, row, column):
    return matrix + 0.05 * torch.outer(torch.eye(4)[row], torch.eye(4)[column])


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (lambda given: {"tanfovy": 1.01 * given.tanfovy}, "tanfovy"),
        (lambda given: {"projmatrix": given.projmatrix.T}, "projmatrix"),
        (lambda given: {"projmatrix": shifted(given.projmatrix, 1, 0)}, "projmatrix"),
        (lambda given: {"projmatrix": shifted(given.projmatrix, 3, 3)}, "projmatrix"),
        (lambda given: {"campos": given.campos + 0.05}, "campos"),
        (lambda given: {"campos": given.campos.requires_grad_()}, "campos"),
    ],
)
def test_a_camera_that_the_kernels_cannot_follow_names_its_setting(changes, named):
    with pytest.raises(NotImplementedError, match=named):
        call(changes)


def test_campos_is_not_read_when_no_colour_depends_on_it():
    color = call(lambda _: {"sh_degree": 0})[0]
    assert torch.equal(call(lambda given: {"sh_degree": 0, "campos": -given.campos})[0], color)


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"shs": None}, "shs or colors_precomp"),
        ({"colors_precomp": torch.zeros(40, 3)}, "shs or colors_precomp"),
        ({"shs": None, "colors_precomp": torch.zeros(40, 1, 3)}, "colors_precomp to be"),
        ({"rotations": None}, "scales and rotations"),
        ({"cov3D_precomp": torch.zeros(40, 6)}, "either cov3D_precomp"),
        ({"means2D": torch.zeros(40, 4, requires_grad=True)}, "means2D to be"),
    ],
)
def test_a_wrong_argument_names_itself(overrides, named):
    with pytest.raises(ValueError, match=named):
        call(**overrides)
