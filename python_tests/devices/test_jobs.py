"""Every job, from its inputs to its files, with `--device cuda`."""

import json
import os
import signal

import pytest
import torch

import gsst
from gsst.gast.stylizer import Stylizer
from gsst.io.images import save_png
from gsst.networks.depth import style_depth
from gsst.reconstruct.trainer import Reconstructor
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.jobs.running import before_step, status_of, stylize
from python_tests.networks.test_depth import small_model  # noqa: F401
from python_tests.reconstruct.captures import write_capture
from python_tests.scene import made_scenes
from python_tests.stylos.tiny import write_photos
from python_tests.training.made import STAGE1, stage2

OLD_AND_NEW_CARDS = pytest.mark.parametrize("gpu", [(7, 5), (9, 0)], indirect=True, ids=["sm_75", "sm_90"])
SMALL = {"device": "cuda", "resolution": 32, "steps": 2}


def record_of(path):
    record = json.loads(path.read_text())
    assert record["device"] == "cuda:0" and record["finished"]
    return record


def interrupt(_):
    os.kill(os.getpid(), signal.SIGINT)


@OLD_AND_NEW_CARDS
@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_stylize_sees_the_losses_that_the_cpu_does(command, here, gpu, preset):
    gsst.save(wall(sh_degree=2), "in/wall.ply")
    flags = SMALL | {"preset": preset, "style_height": 16}
    assert stylize(command(**flags)) == 0
    assert stylize(command(**flags | {"device": "cpu", "output": "out/b.ply", "precision": "full"})) == 0
    on_cpu = json.loads((here / "out/b.json").read_text())["gast"]["last_losses"]
    assert record_of(here / "out/a.json")["gast"]["last_losses"] == pytest.approx(on_cpu, rel=0.2, abs=1e-3)


@pytest.mark.parametrize(
    "flags",
    [
        ["--style=blue.png", "--region=box:-2,-2,-2,0,2,2", "--region=sphere:1,0,0,0.8", "--keep-colors"],
        ["--style=blue.png", "--palette=blue.png", "--region=masks", "--geometry=0", "--precision=full"],
        ["--cameras=none", "--views=2", "--schedule=joint", "--strength=0.5"],
    ],
    ids=["regions", "masks and a blend", "no cameras"],
)
def test_stylize_with_each_control(command, here, gpu, flags):
    save_png(torch.arange(64).expand(48, -1) / 63, "masks/00001.png")
    assert stylize(command(*flags, "--profile", **SMALL)) == 0
    record_of(here / "out/a.json")


def test_stylize_resumes(command, here, gpu, monkeypatch):
    before_step(monkeypatch, Stylizer, 0, interrupt)
    assert stylize(command(**SMALL, output="out/a.spz")) == 130
    assert stylize(command("--resume", **SMALL, output="out/a.spz")) == 0
    record_of(here / "out/a.json")


@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_python_gives_the_result_where_the_input_was(quick, gpu, home):
    splats, views, style = wall().to(home), cameras().to(home), painting().to(home)
    result = gsst.stylize(splats, style, views, palette=style, **quick | SMALL)
    assert {tensor.device.type for tensor in result.splats.tensors().values()} == {home}


@pytest.mark.parametrize("alpha", [False, True])
def test_reconstruct_grows_and_resumes(here, gpu, alpha, monkeypatch):
    write_capture(here / "capture", alpha=alpha)
    arguments = ["reconstruct", "capture", "-o", "fit.ply", "--steps=24", "--holdout=4", "--device=cuda"]
    before_step(monkeypatch, Reconstructor, 4, interrupt)
    assert status_of(*arguments) == 130
    assert status_of(*arguments, "--resume") == 0
    record = record_of(here / "fit.json")
    assert record["gaussians"] > record["reconstruct"]["starting_gaussians"]


@OLD_AND_NEW_CARDS
def test_stylos_and_refining(command, here, tiny_checkpoint, gpu):
    write_photos(here / "photos", count=2)
    flags = ["--method=stylos", "--refine", "--style=blue.png", "--strength=0.5"]
    options = SMALL | {"scene": "photos", "checkpoint": tiny_checkpoint, "resolution": 42}
    assert stylize(command(*flags, **options)) == 0
    assert "stylos" in record_of(here / "out/a.json")


@OLD_AND_NEW_CARDS
def test_train_both_stages(made, tmp_path, backend, gpu):
    # The pretend device is not seen inside the hooks that recomputing uses.
    options = {"steps": 1, "log_every": 0, "recompute": backend == "cuda", "device": "cuda"}
    second = stage2(made, start=tmp_path / "one", clip=made / "clip", clip_weight=1.0)
    for name, settings in (("one", STAGE1), ("two", second)):
        gsst.train(made / "scenes", tmp_path / name, made / "styles", **settings | options)
        record_of(tmp_path / name / "record.json")


def test_batch_with_stylos_scores(made, real_weights, tmp_path, gpu):
    options = {"method": "stylos", "checkpoint": made / "model", "resolution": 42, "score_lpips": False}
    result = gsst.stylize_batch(
        made / "scenes/left", made / "styles/photo0.png", tmp_path, device="cuda", **options
    )
    assert result.rows[0]["error"] is None and result.means["short_rmse"] > 0


def test_evaluate(scoring_weights, here, gpu):
    options = ["--scene=in/wall.ply", "--style=red.png", "--resolution=64", "--frames=1", "--device=cuda"]
    assert status_of("evaluate", "in/wall.ply", *options, "--style-depth=relief", "-o", "scores.json") == 0
    assert record_of(here / "scores.json")["scores"]["holes"] == 0


@pytest.mark.parametrize(
    ("scene", "layout", "path"),
    [("snowman", "object", "orbit"), ("room", "room", "interpolated"), ("window", "front", "spiral")],
)
def test_render_from_chosen_viewpoints(tmp_path, gpu, scene, layout, path):
    splats = made_scenes.window_view()[0] if scene == "window" else getattr(made_scenes, scene)()
    options = {"layout": layout, "views": 4, "path": path, "frames": 2, "resolution": 32, "show": "both"}
    assert len(gsst.render_files(splats, tmp_path / "stills", before=splats, device="cuda", **options)) == 2


def test_view_opens(gpu):
    pytest.importorskip("viser")
    with gsst.view(wall(), before=wall(), cameras=cameras(), device="cuda", port=0) as live:
        assert live.url.startswith("http://")


def test_depth_model(small_model, gpu):  # noqa: F811
    assert style_depth(painting().to("cuda"), "model", small_model[1]).depth.is_cuda


def test_info_checks_the_kernels(gpu, capsys):
    assert status_of("info", "--check", "--device=cuda:0") == 0
    assert "FAILED" not in capsys.readouterr().out
