"""Stages, invariances, resuming and awkward scenes."""

import json
import math
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load, save

from gsst.errors import GsstError
from gsst.gast import objective
from gsst.gast.colors import Palette
from gsst.gast.settings import Box, GastSettings
from gsst.gast.styles import Style
from gsst.scene.render import render
from python_tests.gast.scenes import GEOMETRY, cameras, changed, painting, stylizer, wall


def transformed(splats, views, scale=1.0, offset=0.0):
    viewmats = views.viewmats.clone()
    viewmats[:, :3, 3] = viewmats[:, :3, 3] * scale - offset
    moved = replace(
        splats, means=splats.means * scale + offset, log_scales=splats.log_scales + math.log(scale)
    )
    return moved, replace(views, viewmats=viewmats)


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_each_stage_changes_only_its_own_parameters(preset):
    job = stylizer(wall(sh_degree=2), preset=preset, steps=6, schedule="alternating")
    for expected in [{"sh"}] * 2 + [set(GEOMETRY)] * 2 + [{"sh"}] * 2:
        before = job.splats
        job.step()
        assert changed(before, job.splats) == expected
        assert torch.equal(before.sh[:, 1:], job.splats.sh[:, 1:])


@pytest.mark.parametrize(
    ("schedule", "expected"), [("color", {"sh"}), ("geometry", set(GEOMETRY)), ("joint", {"sh", *GEOMETRY})]
)
def test_schedules(schedule, expected):
    scene = wall(sh_degree=1)
    assert changed(scene, stylizer(scene, schedule=schedule, steps=1, split_budget=0).run()) == expected


def test_inputs_are_left_alone():
    scene, views, image = wall(sh_degree=1), cameras(), painting()
    stylizer(scene, views, [Style(image)]).run()
    assert not changed(scene, wall(sh_degree=1))
    assert torch.equal(views.viewmats, cameras().viewmats) and torch.equal(image, painting())


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_units_do_not_matter(preset):
    def run(scale, seed=0):
        scene, views = transformed(wall(), cameras(5), scale)
        job = stylizer(scene, views, preset=preset, steps=8, seed=seed)
        first = float(job.step())
        return first, render(job.run(), views, near=0.01 * scale).color

    first, picture = run(1)
    other_seed = (run(1, seed=1)[1] - picture).norm()
    for scale in (0.001, 0.01, 100, 1000):
        scaled_first, scaled_picture = run(scale)
        assert scaled_first == pytest.approx(first, rel=1e-3)
        assert (scaled_picture - picture).norm() <= other_seed


def test_steps_finer_than_float32_add_up_far_from_the_origin():
    scene, views = transformed(wall(), cameras(), offset=32768.0)  # positions are 0.004 apart
    job = stylizer(scene, views, schedule="geometry", steps=12, position_rate=1e-4, split_budget=0)
    assert (job.run().means != scene.means).any(dim=1).float().mean() > 0.1


@pytest.mark.parametrize("preset", ["standard", "final", "paper"])
@pytest.mark.parametrize("stop", [0, 3])
def test_resuming_gives_the_same_bits(preset, stop):
    def start():
        styles = [Style(painting(), region=Box((-2, -2, -2), (0.5, 2, 2)))]
        return stylizer(wall(sh_degree=1), styles=styles, preset=preset, steps=7)

    unbroken, resumed = start(), start()
    for _ in range(stop):
        unbroken.step()
    resumed.load_state_dict(load(save(unbroken.state_dict())))
    assert not changed(unbroken.run(), resumed.run())
    assert json.dumps(unbroken.facts()) == json.dumps(resumed.facts())


@pytest.mark.parametrize("geometry", [0, 1])
def test_the_cache_does_not_change_the_result(monkeypatch, geometry):
    cached = stylizer(preset="paper", steps=7, geometry=geometry).run()
    monkeypatch.setitem(objective._CACHE_BYTES, "cpu", 0)
    assert not changed(cached, stylizer(preset="paper", steps=7, geometry=geometry).run())


def test_the_loss_falls():
    job = stylizer(views=cameras(1), steps=21, zoom=0)
    losses = [float(job.step()) for _ in range(21)]
    assert losses[20] < losses[0] - 0.2


def test_no_steps_give_the_colour_match_of_what_is_covered():
    image = render(stylizer(steps=0, color_match="linear").run(), cameras().resized(252))
    result, style = Palette.of(image.color, image.alpha > 0.99), Palette.of(painting())
    assert torch.allclose(result.mean, style.mean, atol=0.02)
    assert (result.covariance - style.covariance).norm() < 0.15 * style.covariance.norm()


def test_view_dependent_colour_is_folded_into_the_base():
    scene = wall(sh_degree=2)
    result = stylizer(scene, steps=0, keep_colors=True, split_budget=0).run()
    before, after = render(scene, cameras()).color, render(result, cameras()).color
    dropped = render(scene, cameras(), sh_degree=0).color
    assert result.sh.shape == scene.sh.shape and not result.sh[:, 1:].any()
    assert (after - before).norm() < 0.3 * (dropped - before).norm()


def test_steps_have_two_sizes_and_close_ups_come_later():
    seen = []
    views = cameras(3).with_sizes([(64, 48), (30, 70), (64, 64)])
    stylizer(
        views=views, steps=30, terms={"spy": lambda step: seen.append(step.camera) or step.alpha.sum() * 0}
    ).run()
    assert len({camera.sizes for camera in seen}) <= 2
    is_close = [float(camera.Ks[0, 0, 0]) > 100 for camera in seen]
    assert 4 < sum(is_close[:15]) < sum(is_close[15:]) < 15


def test_an_added_term_steers_the_paint():
    def green(**options):
        job = stylizer(steps=10, palette_steps=False, **options)
        return job.run().base_colors[:, 1].mean(), job.facts()["last_losses"]

    greener, losses = green(terms={"green": lambda seen: -1000 * seen.color[..., 1].mean()})
    assert greener > green()[0] + 0.05 and losses["added green"] < 0


@pytest.mark.parametrize("preset", ["standard", "paper"])
@pytest.mark.parametrize(
    "inputs",
    [
        {"views": cameras(1)},
        {"views": cameras(1)[[0, 0]]},
        {"views": cameras(size=(640, 20))},
        {"views": cameras(2).with_sizes([(64, 48), (30, 70)])},
        {"splats": replace(wall(), antialiased=True)},
        {"splats": replace(wall(), sh=torch.zeros(36 * 36, 1, 3))},
        {"splats": wall(side=3)[4:5]},
        {"styles": [Style(torch.full((1, 1, 3), 0.3))]},
        {"styles": [Style(torch.zeros(40, 40, 3), torch.ones(5, 5))]},
        {"styles": [Style(painting(size=(2, 900)))]},
    ],
    ids=[
        "one-camera",
        "tripod",
        "thin-view",
        "mixed-sizes",
        "antialiased",
        "grey",
        "one-gaussian",
        "pixel",
        "black",
        "panorama",
    ],
)
def test_awkward_inputs_are_painted(inputs, preset):
    job = stylizer(**inputs, preset=preset, steps=2, color_steps=1)
    before, after = job.splats, job.run()
    assert "means" in changed(before, after)
    assert after.antialiased == before.antialiased
    assert after.base_colors.min() > -1e-6 and after.base_colors.max() < 1 + 1e-6


def test_only_as_many_views_as_steps_are_used():
    assert stylizer(views=cameras(5000), steps=30).facts()["views_used"] == 30


def test_a_run_that_diverges_gives_no_result():
    job = stylizer(gcfm_weight=1e39)
    job.step()
    for way_out in (lambda: job.splats, job.state_dict):
        with pytest.raises(GsstError, match="finite"):
            way_out()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stylizer(wall()[:0]), "no Gaussians"),
        (lambda: stylizer(replace(wall(), means=wall().means / 0)), "not all finite"),
        (lambda: stylizer(replace(wall(), means=wall().means - 9)), "do not see"),
        (lambda: stylizer(styles=[]), "at least one style"),
        (lambda: stylizer(styles=[Style(painting(), weight=0)]), "weight 0"),
        (lambda: stylizer(palette=painting(), keep_colors=True), "only one"),
        (lambda: Style(painting(), weight=math.nan), "weight"),
        (lambda: GastSettings(stroke_size=9), "stroke-size must be a number from 0.25 to 4"),
        (lambda: GastSettings(schedule="geometry", geometry=0), "changes nothing"),
        (lambda: GastSettings(color_features=False, surface_features=False), "nothing to"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(GsstError, match=message):
        make()
