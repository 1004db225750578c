"""The benchmarks run, on small inputs. Nothing here judges a time."""

import json
import math
import subprocess
import sys
from contextlib import nullcontext
from importlib import import_module

import pytest
import torch

from gsst.io.cameras import save_cameras
from gsst.io.splats import save
from gsst.pictures.sheets import to_image
from python_tests.devices.pretend_gpu import pretend_gpu
from python_tests.gast.scenes import cameras, painting, wall
from tools.benchmarks import commands
from tools.benchmarks.__main__ import BENCHMARKS
from tools.benchmarks.gast import plain_gast
from tools.benchmarks.harness import Bench
from tools.benchmarks.tuned_gast import TunedGast
from tools.gpu_checks.runner import ROOT


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Tiny stand-ins for the real scenes and styles, under their names."""
    folder = tmp_path_factory.mktemp("data")
    for name in ("fern/point_cloud.ply", "flowers/point_cloud.ply", "guitar.compressed.ply", "angel.sog"):
        save(wall(3.0), folder / "splats" / name)
    for name in ("fern", "flowers"):
        save_cameras(cameras(), folder / "splats" / name / "cameras.json")
    (folder / "styles").mkdir()
    for name in ("starry_night", "great_wave", "the_scream"):
        to_image(painting()).save(folder / f"styles/{name}.jpg")
    return folder


def test_every_module_with_a_run_is_listed():
    modules = [path.stem for path in (ROOT / "tools/benchmarks").glob("[a-z]*.py")]
    assert {name for name in modules if hasattr(import_module(f"tools.benchmarks.{name}"), "run")} == set(
        BENCHMARKS
    )


@pytest.mark.parametrize(
    ("name", "device"),
    [
        *((name, "cpu") for name in ("adam", "edges", "vgg", "rasterize", "match", "gast")),
        *((name, "cuda") for name in ("adam", "edges", "vgg", "match", "stylize")),
    ],
)
def test_a_quick_run_gives_figures(real_weights, data, name, device):
    bench = Bench(torch.device(device), data, quick=True)
    with pretend_gpu() if device == "cuda" else nullcontext():
        import_module(f"tools.benchmarks.{name}").run(bench)
    assert bench.figures and all(math.isfinite(each.value) and each.met is None for each in bench.figures)


def test_a_command_reports_its_own_memory_and_its_failure(tmp_path):
    bench = Bench(torch.device("cpu"), tmp_path, quick=True)
    commands.measure(bench, "help", [*commands.GSST, "--help"], tmp_path)
    assert 10 < int(bench.figures[0].note.removesuffix(" MB")) < 150  # this process, with torch, has more
    with pytest.raises(RuntimeError, match="No such command"):
        commands.measure(bench, "wrong", [*commands.GSST, "paint"], tmp_path)


def test_targets_are_judged_and_avx2_only_needs_to_beat_the_peer(tmp_path):
    verdicts = []
    for avx2_only in (False, True):
        bench = Bench(torch.device("cpu"), tmp_path, avx2_only=avx2_only)
        bench.report("speed", 1.5, "x the plain speed", at_least=7)
        bench.report("seen", 90, "%", at_least=95)
        bench.report("time", 3, "s", at_most=5)
        verdicts.append([figure.met for figure in bench.figures])
    assert verdicts == [[False, False, True], [True, False, True]]


def test_the_command_skips_what_has_no_data_and_writes_the_rest(tmp_path):
    options = ["--quick", "--avx2", "--device=cpu", "--data", tmp_path, "--json", tmp_path / "figures.json"]
    command = [sys.executable, "-m", "tools.benchmarks", "rasterize", "adam", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "rasterize: skipped" in done.stdout, done.stderr
    assert {each["benchmark"] for each in json.loads((tmp_path / "figures.json").read_text())} == {"adam"}


@pytest.mark.parametrize("geometry", [False, True])
def test_the_tuned_baseline_does_the_work_of_the_plain_one(real_weights, data, geometry):
    def loss_and_gradient(wrap):
        baseline = wrap(
            plain_gast(Bench(torch.device("cpu"), data, quick=True), wall(3.0), cameras(), painting())
        )
        (loss := baseline.loss(0, geometry)).backward()
        return float(loss.detach()), (
            baseline.splats.log_scales if geometry else baseline.splats.sh
        ).grad.flatten()

    (loss, gradient), (tuned_loss, tuned_gradient) = map(loss_and_gradient, (lambda plain: plain, TunedGast))
    assert tuned_loss == pytest.approx(loss, rel=0.01)
    assert torch.cosine_similarity(gradient, tuned_gradient, 0) > 0.9  # bfloat16 flips some near ties
