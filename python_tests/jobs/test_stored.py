"""What earlier releases left on users' disks. `stored/N` is from make_stored_run.py, at format version N."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import gsst
from gsst.cli.flags import CONFIG_VERSION
from gsst.gast.stylizer import Stylizer
from gsst.run.checkpoint import read_header
from python_tests.jobs.running import before_step, status_of


@pytest.fixture(params=range(1, CONFIG_VERSION + 1))
def stored(request, tmp_path, monkeypatch, random_vgg):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).with_name("stored") / str(request.param), tmp_path / "run")
    )
    shutil.copytree(random_vgg, tmp_path / "weights/timm/vgg16.tv_in1k")
    monkeypatch.setenv("GSST_WEIGHTS", str(tmp_path / "weights"))
    assert read_header(Path("stopped.resume.safetensors"))["version"] == request.param


def resumed_at(monkeypatch, step, *flags):
    """The scene as the resumed run holds it before its first step."""
    held = []
    before_step(monkeypatch, Stylizer, step, lambda job: held.append(job.splats))
    assert status_of("stylize", "--config=job.toml", "--resume", *flags) == 0
    return held[0]


@pytest.mark.parametrize(
    "flags", [["--output=stopped.ply"], ["--output=chosen.ply", "--cameras=none", "--views=2"]]
)
def test_a_stopped_run_goes_on_from_its_work(stored, monkeypatch, flags):
    output = Path(flags[0].removeprefix("--output="))
    so_far = gsst.load(output)
    torch.testing.assert_close(
        resumed_at(monkeypatch, 3, *flags).tensors(), so_far.tensors(), atol=1e-3, rtol=0
    )
    assert json.loads(output.with_suffix(".json").read_text())["finished"]


def test_a_stopped_run_refuses_another_style(stored, capsys):
    assert (
        status_of("stylize", "--config=job.toml", "--resume", "--output=stopped.ply", "--style=depth.png")
        == 1
    )
    assert "the style changed" in capsys.readouterr().err


def test_a_finished_batch_is_recognised_and_from_then_on_watched_whole(stored, monkeypatch, capsys):
    arguments, result = (
        ["batch", "--config=job.toml", "--output=grid", "--protocol=none"],
        Path("grid/scene/style.ply"),
    )
    painted = result.read_bytes()
    before_step(monkeypatch, Stylizer, 0, lambda _: pytest.fail("painted again"))
    assert status_of(*arguments, "--seed=1") == 1
    assert status_of(*arguments) == 0 and result.read_bytes() == painted
    gsst.save_cameras(gsst.load_cameras("cameras.json")[0], "cameras.json")
    assert status_of(*arguments) == 1 and "the cameras changed" in capsys.readouterr().err


def test_the_run_that_release_one_stopped_resumes(shared, real_weights, tmp_path, monkeypatch):
    for path in (shared / "stored/0.1").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    monkeypatch.chdir(tmp_path)
    so_far = gsst.load("stopped.ply")
    held = resumed_at(monkeypatch, 1, "--steps=4")  # It was at 115 of 400.
    torch.testing.assert_close(held.tensors(), so_far.tensors(), atol=1e-3, rtol=0)
