import json
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import gsst
from gsst.cli.main import main
from gsst.demo.painting import demo_painting
from gsst.demo.scene import demo_scene
from gsst.jobs import demo
from gsst.scene.render import render


@pytest.fixture(scope="module")
def painting():
    return demo_painting()


def test_the_seed_alone_decides_the_scene():
    first, again, other = (demo_scene(seed, 3000)[0] for seed in (1, 1, 2))
    assert all(torch.equal(tensor, again.tensors()[name]) for name, tensor in first.tensors().items())
    assert not torch.equal(first.sh[-100:], other.sh[-100:])


def test_the_scene_has_the_size_asked_for_and_fills_every_view():
    splats, cameras = demo_scene(gaussians=10_000)
    assert len(splats) == pytest.approx(10_000, rel=0.15)
    assert all(tensor.isfinite().all() for tensor in splats.tensors().values())
    assert render(splats, cameras.resized(96)).alpha.min() > 0.8


def test_the_tower_is_lit_from_the_left():
    splats, cameras = demo_scene(gaussians=20_000)
    tower = render(splats, cameras[0].resized(252)).color[0, 55:110].mean((0, 2))
    assert tower[94:98].mean() > tower[111:115].mean() + 0.05


def test_the_painting_is_seeded_and_bold(painting):
    assert painting.tobytes() == demo_painting().tobytes()
    assert np.asarray(painting.convert("HSV"))[..., 1].mean() > 150


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["demo", "--steps", "2", "--resolution", "64", *map(str, arguments)])
    return stopped.value.code


@pytest.mark.usefixtures("real_weights")
def test_the_command_leaves_a_painted_splat_and_its_pictures(tmp_path, monkeypatch, painting):
    monkeypatch.setattr(demo, "demo_scene", partial(demo_scene, gaussians=3000))
    monkeypatch.setattr(demo, "demo_painting", lambda seed: painting)
    assert run("--output", tmp_path) == 0
    before, after = gsst.load(tmp_path / "demo_input/lighthouse.ply"), gsst.load(tmp_path / "demo.ply")
    assert (after.base_colors.std(0) - before.base_colors.std(0)).abs().max() > 0.02
    record = json.loads((tmp_path / "demo.json").read_text())
    assert record["finished"] and record["cameras"]["source"].endswith("cameras.json")
    assert Image.open(tmp_path / "demo.png").width > 4 * 64


@pytest.mark.parametrize("name", ["demo.ply", "demo.mp4", "demo_input/cameras.json"])
def test_the_command_writes_nothing_if_a_file_is_in_the_way(tmp_path, capsys, name):
    (tmp_path / "demo_input").mkdir()
    (tmp_path / name).write_text("mine")
    assert run("--output", tmp_path) == 1 and "--force" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]
