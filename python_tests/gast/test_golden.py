"""The loss against the authors' values, and against a plain PyTorch model of the whole step."""

import pytest
import torch
from safetensors.torch import load_file

from gsst.gast.colors import ColorMap, Palette
from gsst.gast.features import Extractor, depth_edges, stretch
from gsst.gast.frame import Frame
from gsst.gast.pictures import resize, shrink
from gsst.gast.schedule import view_at
from gsst.gast.settings import PRESETS
from gsst.gast.styles import Style
from gsst.networks.depth import style_depth
from gsst.networks.vgg import Vgg16
from gsst.ops.gcfm import gcfm_loss
from gsst.ops.match import prepare_keys
from python_tests.gast.scenes import cameras, painting, stylizer, wall
from tools.benchmarks.plain_gast import PlainGast


@pytest.fixture(scope="module")
def golden(shared):
    return load_file(shared / "golden/gcfm.safetensors")


def error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def cosine(first, second):
    return float(torch.cosine_similarity(first.flatten(), second.flatten(), dim=0))


def picture(golden, name):
    """Colour as [H, W, 3], the rest as [H, W]."""
    image = golden[f"image.{name}"].float().squeeze()
    return image.permute(1, 2, 0).contiguous() if image.ndim == 3 else image.clone()


@pytest.mark.parametrize(("dtype", "precision"), [(torch.float32, "exact"), (torch.bfloat16, "int8")])
def test_loss_and_gradients_match_the_authors(golden, dtype, precision):
    extractor = Extractor(Vgg16(dtype=dtype), PRESETS["paper"])
    names = ("color", "depth", "edge")
    keys = [rows for name in names for rows in extractor.maps(picture(golden, f"style_{name}"))]
    color, depth, edge = (picture(golden, name).requires_grad_(name != "edge") for name in names)
    maps = [rows for image in (color, depth, edge) for rows in extractor.maps(shrink(image, 2))]
    loss = gcfm_loss(maps, prepare_keys(keys, precision=precision), groups=[3, 3, 3])
    loss.backward()

    assert error(loss.detach(), golden["image.loss"]) < (1e-5 if dtype == torch.float32 else 2e-3)
    for actual, name in ((color.grad, "grad_color"), (depth.grad, "grad_depth")):
        if dtype == torch.float32:
            assert error(actual, picture(golden, name)) < 1e-3
        else:
            assert cosine(actual, picture(golden, name)) > 0.95


def test_color_match_is_the_authors(golden):
    match = ColorMap.between(Palette.of(picture(golden, "color")), Palette.of(picture(golden, "style_color")))
    assert error(match.matrix, golden["color_match.matrix"]) < 1e-3
    assert error(match.offset, golden["color_match.offset"]) < 1e-3


def test_real_edge_maps_are_not_empty(golden):
    for depth in (picture(golden, "depth"), style_depth(picture(golden, "style_color"), "relief").depth):
        assert 0.02 < depth_edges(stretch(depth), PRESETS["paper"].edge_threshold).mean() < 0.5


@pytest.mark.parametrize("schedule", ["color", "geometry"])
def test_paper_preset_agrees_with_the_plain_model(schedule):
    scene, views, image = wall(half_width=3, side=60, sh_degree=1), cameras(), painting()
    depth = resize(image[..., 0], (64, 48))
    settings = {"preset": "paper", "precision": "full", "schedule": schedule, "style_height": 48}
    job = stylizer(scene, views, [Style(image, depth)], **settings)
    frame, before = Frame.fit(scene, views), job.splats
    plain = PlainGast(frame.enter(before), frame.enter_cameras(views), image, depth)
    view = job.views[view_at(0, len(views), 0)].index

    expected = plain.loss(view, geometry=schedule == "geometry")
    assert float(job.step()) == pytest.approx(float(expected.detach()), rel=1e-4)

    # Adam's first step is the learning rate times the gradient's sign.
    start = plain.anchor
    plain.step(view, geometry=schedule == "geometry")
    after = frame.enter(job.splats)
    for name in ("means", "log_scales", "opacity_logits") if schedule == "geometry" else ("sh",):
        ours, theirs = (getattr(end, name).detach() - getattr(start, name) for end in (after, plain.splats))
        ours, theirs = (ours[:, 0], theirs[:, 0]) if name == "sh" else (ours, theirs)
        assert error(ours, theirs) < 0.15, name
