"""gsplat's interface, against the dense model and against gsplat's own PyTorch code and strategy."""

import inspect
import pickle
from functools import partial
from itertools import product

import pytest
import torch

from gsst.compat.gsplat import rasterization
from python_tests.ops.dense_rasterizer import dense_blend, dense_rasterize, dense_rasterize_with_details
from python_tests.ops.rasterizer_scenes import (
    assert_agree,
    convert,
    images_and_gradients,
    plain_Ks,
    random_scene,
    relative_error,
    through,
    with_covariances,
)

WIDTH, HEIGHT = 37, 21


@pytest.fixture
def gsplat():
    return pytest.importorskip("gsplat", reason="needs gsplat 1.5, which tools/test installs")


@pytest.fixture
def reference(gsplat):
    return gsplat.cuda._torch_impl


def gsplat_scene(seed=0, cameras=2, colors=(4, 3), **shape):
    scene = random_scene(
        seed, **{"count": 40} | shape, cameras=cameras, width=WIDTH, height=HEIGHT, colors=colors
    )
    background = scene.pop("background")
    del scene["screen_offsets"]
    backgrounds = background * torch.arange(1, cameras + 1)[:, None]
    return scene | {"backgrounds": backgrounds, "sh_degree": 1 if len(colors) == 2 else None}


def images(**arguments):
    return rasterization(**arguments)[:2]


def dense_images(backgrounds, render_mode="RGB", **arguments):
    color, depth, alpha = dense_rasterize(**arguments, background=backgrounds)
    depth = depth / alpha.clamp(min=1e-10) if "ED" in render_mode else depth
    channels = [color] * ("RGB" in render_mode) + [depth[..., None]] * ("D" in render_mode)
    return torch.cat(channels, -1), alpha[..., None]


def learning(scene, device="cpu"):
    return convert(scene, lambda tensor: tensor.detach().to(device).requires_grad_())


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("render_mode", ["RGB", "D", "ED", "RGB+D", "RGB+ED"])
def test_each_render_mode_matches_the_dense_model(render_mode, packed, device):
    scene = gsplat_scene() | {"render_mode": render_mode}
    wanted = None if "RGB" in render_mode else {"means", "quats", "scales", "opacities", "viewmats", "Ks"}
    expected = images_and_gradients(dense_images, scene, dtype=torch.float64, wanted=wanted)
    actual = images_and_gradients(partial(images, packed=packed), scene, device, wanted=wanted)
    assert [value.shape for value in actual.values()] == [value.shape for value in expected.values()]
    assert_agree(actual, expected, 2e-4)


def test_planes_clips_and_covariances_reach_the_kernels(device):
    scene = with_covariances(gsplat_scene(1, colors=(5,))) | {"eps2d": 0.1, "radius_clip": 3.0}
    model = partial(dense_images, near=1.5, far=3.2, antialiased=True)
    ignored = {"quats": torch.ones(1), "scales": torch.ones(1)}  # as gsplat does, given covariances

    def ours(**given):
        return images(**given | ignored, near_plane=1.5, far_plane=3.2, rasterize_mode="antialiased")

    expected = images_and_gradients(model, scene, dtype=torch.float64)
    assert_agree(images_and_gradients(ours, scene, device), expected, 2e-4)


@pytest.mark.parametrize("colors", [(2,), (6, 3)])
@pytest.mark.parametrize("per_camera", [False, True])
def test_batches_and_colours_for_each_camera(colors, per_camera, device):
    members = [gsplat_scene(seed, colors=colors, count=12) for seed in range(2)]
    names = [name for name, value in members[0].items() if torch.is_tensor(value)]
    scene = members[0] | {name: torch.stack([member[name] for member in members])[None] for name in names}
    if per_camera:
        scene["colors"] = torch.stack([scene["colors"], -scene["colors"]], 2)

    def one_by_one(**batch):
        views = []
        for member, camera in product(range(2), range(2)):
            one = batch | {name: batch[name][0, member] for name in names}
            one |= {name: one[name][camera, None] for name in ("viewmats", "Ks", "backgrounds")}
            views.append(dense_images(**one | {"colors": one["colors"][camera]} if per_camera else one))
        return [torch.cat(parts).unflatten(0, (1, 2, 2)) for parts in zip(*views, strict=True)]

    expected = images_and_gradients(one_by_one, scene, dtype=torch.float64)
    assert_agree(images_and_gradients(images, scene, device), expected, 2e-4)

    scene = learning(scene, device)
    whole, packed = (rasterization(**scene, packed=packed)[2] for packed in (False, True))
    assert whole["radii"].shape == (1, 2, 2, 12, 2) and (whole["n_batches"], whole["n_cameras"]) == (2, 2)
    ids = packed["batch_ids"], packed["camera_ids"], packed["gaussian_ids"]
    assert torch.equal(torch.stack(ids, 1), whole["depths"][0].nonzero())
    for name in ("radii", "means2d", "depths", "conics", "opacities", "tiles_per_gauss"):
        assert torch.equal(packed[name], whole[name][0][ids]), name


@pytest.mark.parametrize(("packed", "absgrad"), list(product([False, True], repeat=2)))
def test_means2d_gets_the_screen_gradients(packed, absgrad, device):
    scene = gsplat_scene(2)
    taps = {name: torch.zeros(2, 40, 2, requires_grad=True) for name in ("screen_offsets", "absgrad")}
    dense_images(**scene, **taps)[0].square().sum().backward()

    color, _, meta = rasterization(**learning(scene, device), packed=packed, absgrad=absgrad)
    means2d = meta["means2d"]
    means2d.retain_grad()
    color.square().sum().backward()
    rows = (meta["camera_ids"].cpu(), meta["gaussian_ids"].cpu()) if packed else ...
    assert relative_error(means2d.grad.cpu(), taps["screen_offsets"].grad[rows]) < 2e-4
    assert hasattr(means2d, "absgrad") == absgrad
    assert not absgrad or relative_error(means2d.absgrad.cpu(), taps["absgrad"].grad[rows]) < 2e-4


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("count", [0, 40])
def test_a_view_of_nothing(packed, count, device):
    scene = learning(gsplat_scene(count=count), device)
    color, alpha, meta = rasterization(**scene, packed=packed, absgrad=True, near_plane=50)
    color.sum().backward()
    assert torch.equal(color[:, 0, 0], scene["backgrounds"]) and not alpha.any()
    assert not scene["means"].grad.any() and not meta["means2d"].absgrad.any()
    assert not any(value.any() for value in meta.values() if torch.is_tensor(value))


def test_meta_acts_as_a_dictionary():
    scene = learning(gsplat_scene())
    meta = rasterization(**scene)[2]
    with torch.no_grad():
        assert meta.get("conics").requires_grad and meta["conics"] is {**meta}["conics"]
    with torch.no_grad():
        stored = pickle.loads(pickle.dumps(rasterization(**scene)[2]))
    assert type(stored) is dict and stored.keys() == meta.keys()
    assert torch.equal(stored["isect_ids"], meta["isect_ids"])


@pytest.mark.parametrize(
    "asked",
    [
        *({name: True} for name in ("sparse_grad", "distributed", "with_ut", "with_eval3d")),
        *({f"{name}_coeffs": torch.zeros(2, 4)} for name in ("radial", "tangential", "thin_prism", "ftheta")),
        {"camera_model": "ftheta"},
        {"rolling_shutter": 0},
        {"viewmats_rs": torch.eye(4)},
    ],
    ids=lambda asked: next(iter(asked)),
)
def test_an_unsupported_argument_names_itself(asked):
    with pytest.raises(NotImplementedError, match=next(iter(asked))):
        rasterization(**gsplat_scene() | asked)


@pytest.mark.parametrize(
    "wrong",
    [
        {"render_mode": "RGBD"},
        {"rasterize_mode": "mip"},
        {"tile_size": 0},
        {"sh_degree": 2},
        {"colors": torch.zeros(40, 3)},
        {"colors": torch.zeros(3, 40, 4, 3)},
        {"viewmats": torch.eye(4)},
        {"backgrounds": torch.zeros(1, 3)},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_argument_names_itself(wrong):
    with pytest.raises(ValueError, match=f"expected {next(iter(wrong))} to be"):
        rasterization(**gsplat_scene() | wrong)


def test_the_signature_is_gsplats(gsplat):
    ours, theirs = (inspect.signature(run).parameters for run in (rasterization, gsplat.rasterization))
    assert list(ours) == list(theirs)
    assert [name for name in ours if ours[name].default != theirs[name].default] == ["rolling_shutter"]
    rasterization(**gsplat_scene(), rolling_shutter=theirs["rolling_shutter"].default)


@pytest.mark.parametrize("camera_model", ["pinhole", "ortho", "fisheye"])
@pytest.mark.parametrize("covars", [False, True])
def test_everything_matches_gsplats_projection_and_harmonics(camera_model, covars, reference, device):
    scene = through(camera_model, gsplat_scene(3, cameras=1)) | {"eps2d": 0.2, "far_plane": 3.5}
    del scene["backgrounds"]
    scene = with_covariances(scene) if covars else scene
    options = {"packed": False, "rasterize_mode": "antialiased", "render_mode": "RGB+D"}
    radii = rasterization(**convert(scene, lambda tensor: tensor.to(device)), **options)[2]["radii"].cpu()
    seen = radii[0, :, 0] > 0

    def prepared(viewmats, Ks, covars=None, **given):
        """gsplat's PyTorch code reads entries that gsst does not, so those are kept from any gradient."""
        cameras = {"viewmats": torch.cat([viewmats[:, :3], viewmats[:, 3:].detach()], 1), "Ks": plain_Ks(Ks)}
        return given | cameras | {"covars": None if covars is None else (covars + covars.mT) / 2}

    def ours(**given):
        color, alpha, meta = rasterization(**prepared(**given), **options)
        return color, alpha, *(meta[name][0, seen] for name in ("means2d", "depths", "conics", "opacities"))

    def project(means, quats, scales, covars, viewmats, Ks, opacities, colors, sh_degree, **rest):
        if covars is None:
            covars = reference._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]
        return reference._fully_fused_projection(means, covars, viewmats, Ks, calc_compensations=True, **rest)

    def theirs(**given):
        given = prepared(**given)
        bounds, centers, depths, conics, dimming = (part[0] for part in project(**given))
        peaks = given["opacities"] * dimming
        rays = given["means"] - given["viewmats"].inverse()[0, :3, 3]
        color = (reference._spherical_harmonics(1, rays, given["colors"]) + 0.5).clamp(min=0)
        order = depths.argsort()
        order = order[bounds[order, 0] > 0]
        features = torch.cat([color, depths[:, None]], 1)
        gaussians = (centers, conics[:, [[0, 1], [1, 2]]], peaks, features)
        image, left = dense_blend(*(part[order] for part in gaussians), WIDTH, HEIGHT)
        return image[None], 1 - left[None], centers[seen], depths[seen], conics[seen], peaks[seen]

    assert 10 < seen.sum() < 40
    expected = images_and_gradients(theirs, scene, dtype=torch.float64)
    assert_agree(images_and_gradients(ours, scene, device), expected, 2e-4)

    # gsplat's PyTorch radii are those of an opaque Gaussian: 3.33 deviations, to our 3.329.
    opaque = scene | {"opacities": torch.ones(40)}
    radii = rasterization(**convert(opaque, lambda tensor: tensor.to(device)), packed=False)[2]["radii"].cpu()
    differences = project(**prepared(**opaque))[0] - radii
    assert (differences != 0).any(-1).sum() <= 2 and differences[radii > 0].abs().max() <= 1


@pytest.mark.parametrize("tile_size", [16, 5])
def test_tile_lists_match_gsplats(tile_size, reference):
    whole, packed = (rasterization(**gsplat_scene(4), packed=each, tile_size=tile_size)[2] for each in (0, 1))
    grid = whole["tile_width"], whole["tile_height"]
    counts, keys, rows = reference._isect_tiles(
        whole["means2d"], whole["radii"], whole["depths"], tile_size, *grid
    )
    expected = {"tiles_per_gauss": counts, "isect_ids": keys, "flatten_ids": rows}
    expected["isect_offsets"] = reference._isect_offset_encode(keys, 2, *grid)
    assert len(keys) > 80 and grid == ({16: (3, 2), 5: (8, 5)}[tile_size])
    torch.testing.assert_close({name: whole[name] for name in expected}, expected)
    unpacked_rows = packed["camera_ids"] * 40 + packed["gaussian_ids"]
    assert torch.equal(unpacked_rows[packed["flatten_ids"]], rows.long())


@pytest.mark.parametrize(("packed", "absgrad"), list(product([False, True], repeat=2)))
def test_gsplats_strategy_grows_what_the_dense_model_says(packed, absgrad, gsplat):
    scene = gsplat_scene(5)
    tap = torch.zeros(2, 40, 2, requires_grad=True)
    given = scene | {"absgrad" if absgrad else "screen_offsets": tap}
    color, *_, depths = dense_rasterize_with_details(background=given.pop("backgrounds"), **given)
    color.square().mean().backward()
    scores = (tap.grad * torch.tensor([WIDTH, HEIGHT])).norm(dim=-1).sum(0) / (depths > 0).sum(0).clamp(min=1)
    threshold = float(scores.sort().values[-11:-9].mean())  # ten are above it

    stored = {name: scene.pop(name) for name in ("means", "quats", "scales", "opacities", "colors")}
    stored |= {"scales": stored["scales"].log(), "opacities": stored["opacities"].logit()}
    params = torch.nn.ParameterDict(stored)
    optimizers = {name: torch.optim.SGD([value]) for name, value in params.items()}
    strategy = gsplat.DefaultStrategy(
        absgrad=absgrad, grow_grad2d=threshold, prune_opa=0, refine_start_iter=0, refine_every=1
    )
    state = strategy.initialize_state()
    activated = dict(params) | {"scales": params["scales"].exp(), "opacities": params["opacities"].sigmoid()}
    color, _, meta = rasterization(**activated, **scene, packed=packed, absgrad=absgrad)
    strategy.step_pre_backward(params, optimizers, state, 1, meta)
    color.square().mean().backward()
    strategy.step_post_backward(params, optimizers, state, 1, meta, packed=packed)
    copies = (params["colors"][:, None] == stored["colors"]).flatten(2).all(2).sum(0)
    assert torch.equal(copies, 1 + (scores > threshold))
