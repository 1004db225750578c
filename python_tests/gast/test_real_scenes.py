"""Painting under a sky, over a large place, and with all that a file carries."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import gsst
from gsst.gast.settings import PRESETS
from gsst.gast.shots import Shot
from gsst.gast.sightings import Sightings
from gsst.gast.views import survey
from gsst.scene.splats import Splats
from gsst.scene.world import World
from python_tests.scene import made_scenes as made
from python_tests.scene.test_places import walk

from .scenes import cameras, changed, painting, stylizer, wall

pytestmark = pytest.mark.usefixtures("real_weights")


@pytest.fixture
def style(tmp_path):
    Image.fromarray((255 * painting()).byte().numpy()).save(tmp_path / "style.png")
    return tmp_path / "style.png"


def test_a_sky_changes_neither_the_palette_nor_the_scale_nor_the_splitting_and_is_painted():
    alone, count = wall(), len(wall())
    scene = made.under_dome(alone, 3000, 4000)
    palettes = [
        survey(each, torch.ones(len(each), 1), [None], cameras(), 0.01, 3).palettes[0]
        for each in (alone, scene)
    ]
    torch.testing.assert_close(palettes[0].mean, palettes[1].mean)

    jobs = [stylizer(each, split_budget=1.0) for each in (alone, scene)]
    assert jobs[0].facts()["median_depth"] == pytest.approx(jobs[1].facts()["median_depth"])
    start, painted = jobs[1].splats, jobs[1].run()
    is_near = painted.means.norm(dim=1) < 10
    assert is_near.sum() == pytest.approx(len(jobs[0].splats), rel=0.05) and is_near.sum() > 1.5 * count
    assert "sh" in changed(start[~is_near], painted[~is_near]) & changed(start[is_near], painted[is_near])


def test_a_gaussian_is_sized_by_a_view_that_shows_it_and_not_by_a_nearer_one_behind_a_wall():
    screen = made.panel((-3, -3, -1), (6, 0, 0), (0, 6, 0), 0.05)
    scene = Splats.concatenate([made.blobs(torch.zeros(1, 3), 0.1), screen, screen])
    views = made.look_at(
        torch.tensor([[0.0, 0, -2], [0, 0, 8]]), torch.zeros(3), made.UP.roll(1), 64, (64, 48)
    )
    assert Sightings.of(scene, views, 2, 0.01).widths[0] == pytest.approx(8)


def test_a_place_with_crowded_cameras_is_painted_all_along_and_resumes_exactly():
    scene, stops = made.avenue(20), torch.cat([torch.rand(60), torch.linspace(0, 38, 140)])
    first, second = (stylizer(scene, walk(stops), steps=48, split_budget=0.3) for _ in range(2))
    assert first._districts  # or this would test nothing that a small scene does not
    start = first.splats
    for _ in range(35):
        first.step()
    second.load_state_dict(first.state_dict())
    assert not changed(first.run(), second.run())
    plots = ((start.means[:, 0] + 1) / 2).long().clamp(0, 19)
    assert set(plots[(first.splats.sh != start.sh).flatten(1).any(dim=1)].tolist()) == set(range(20))


def test_a_large_place_gets_more_steps_unless_they_are_given(style, caplog, monkeypatch):
    monkeypatch.setitem(
        PRESETS, "preview", replace(PRESETS["preview"], steps=2, resolution=48, split_budget=0)
    )

    def record(scene, views, **settings):
        return gsst.stylize(
            scene, style, cameras=views, preset="preview", style_depth="relief", **settings
        ).record

    assert record(wall(), cameras())["settings"]["steps"] == 2
    assert "of the scene was painted" not in caplog.text
    scene, views = made.avenue(16), walk(torch.linspace(0, 30, 32))
    assert record(scene, views)["settings"]["steps"] >= 4
    given = record(scene, views, steps=2)
    assert given["settings"]["steps"] == 2 and "of the scene was painted" in caplog.text
    assert 0.03 < given["gast"]["share_painted"] < 0.3 and given["gast"]["gaussians_painted"] < len(scene) / 3


def test_axes_offset_and_extra_columns_survive_painting_with_splitting(tmp_path, style):
    world = World(axes="RFU", offset=(500000.25, 4700000.5, 300.0))
    scene = replace(wall(), world=world, extras={"label": np.arange(len(wall()), dtype=np.int32)})
    gsst.save(scene, tmp_path / "in.ply")
    files = "--scene", tmp_path / "in.ply", "--style", style, "--output", tmp_path / "out.ply"
    flags = "--steps 2 --resolution 64 --views 2 --layout object --style-depth relief --split-budget 1"
    subprocess.run([Path(sys.executable).with_name("gsst"), "stylize", *files, *flags.split()], check=True)

    painted = gsst.load(tmp_path / "out.ply")
    assert (painted.world.axes, painted.world.offset) == (world.axes, world.offset)
    labels = torch.from_numpy(painted.extras["label"]).long()
    assert len(painted) > 1.2 * len(scene) and torch.equal(labels[: len(scene)], torch.arange(len(scene)))
    assert (painted.means - scene.means[labels]).norm(dim=1).max() < 0.2  # each piece has its parent's


def test_a_tile_that_shows_nothing_of_its_district_does_no_harm():
    job = stylizer()
    aside = cameras(1, (48, 48))
    aside.viewmats[0, 0, 3] = 50
    job._shots = [Shot(aside, 0)] * 4
    assert all(tensor.isfinite().all() for tensor in job.run().tensors().values())
