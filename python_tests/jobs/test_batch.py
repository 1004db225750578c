import csv
import os
import shutil
import signal
from collections import Counter
from functools import partial

import pytest
from PIL import Image

import gsst
from gsst.gast import targets
from gsst.gast.stylizer import Stylizer
from gsst.io.cameras import save_cameras
from gsst.jobs import batch, evaluate, gast, reconstruct, stylize
from gsst.networks import vgg
from gsst.stylos import checkpoint, scene
from python_tests.metrics.scenes import cameras_at, sheet
from python_tests.training.made import write_capture
from python_tests.training.processes import run_ranks
from python_tests.training.test_commands import run

GAST = {"steps": 2, "resolution": 64, "style_depth": "relief", "split_budget": 0.0}


def stylos(made):
    return {"method": "stylos", "checkpoint": made / "model", "resolution": 28, "protocol": "none"}


def splat_files(folder):
    for name, depth in (("near", 4.0), ("far", 5.0)):
        gsst.save(sheet(3.0, depth, spacing=0.3), folder / f"{name}.ply")
        save_cameras(cameras_at((-0.5, 0), (0.5, 0), (0, 0.5)), folder / f"{name}.cameras.json")
    return [folder / "near.ply", folder / "far.ply"]


def count_calls(monkeypatch, *places):
    calls = Counter()

    def counted(name, real, *arguments, **options):
        calls[name] += 1
        return real(*arguments, **options)

    for module, name in places:
        monkeypatch.setattr(module, name, partial(counted, name, getattr(module, name)))
    return calls


def test_stylos_loads_once_and_encodes_each_scene_and_style_once(made, tmp_path, monkeypatch):
    calls = count_calls(
        monkeypatch, (checkpoint, "load_model"), (scene, "encode_scene"), (scene, "encode_style")
    )
    scenes = [made / "scenes/left", made / "scenes/right"]
    result = gsst.stylize_batch(scenes, made / "styles", tmp_path / "out", **stylos(made))
    assert [row["status"] for row in result.rows] == ["done"] * 4
    assert calls == {"load_model": 1, "encode_scene": 2, "encode_style": 2}
    options = {name: value for name, value in stylos(made).items() if name != "protocol"}
    gsst.stylize_file(scenes[1], made / "styles/photo1.png", tmp_path / "alone.ply", **options)
    assert (tmp_path / "alone.ply").read_bytes() == (tmp_path / "out/right/photo1.ply").read_bytes()
    assert Image.open(tmp_path / "out/grid.png").size == (2 * 324 - 4, 3 * 244 - 4)


def test_gast_loads_once_and_prepares_each_style_once(made, tmp_path, monkeypatch):
    calls = count_calls(monkeypatch, (vgg, "load_convolutions"), (targets, "make_target"))
    scenes, options = splat_files(tmp_path), GAST | {"vgg": made / "vgg"}
    gsst.stylize_file(scenes[1], made / "styles/photo1.png", tmp_path / "alone.ply", **options)
    levels = calls["make_target"]
    calls.clear()
    assert not gsst.stylize_batch(
        scenes, made / "styles", tmp_path / "out", protocol="none", **options
    ).failed
    assert calls == {"load_convolutions": 1, "make_target": 2 * levels}
    assert (tmp_path / "alone.ply").read_bytes() == (tmp_path / "out/far/photo1.ply").read_bytes()


def test_the_table_survives_a_failing_pair_and_a_second_run_does_only_that(
    made, tmp_path, monkeypatch, capsys, scoring_weights
):
    styles = tmp_path / "styles"
    styles.mkdir()
    shutil.copy(made / "styles/photo0.png", styles / "=1+1 [red].png")
    (styles / "broken.png").write_text("not a picture")
    arguments = ["batch", "--scene", splat_files(tmp_path)[0], "--style", styles, "-o", tmp_path / "out"]
    arguments += ["--steps", 2, "--resolution", 64, "--style-depth", "relief", "--score-resolution", 64]
    arguments += ["--score-frames", 1, "--no-score-lpips"]
    calls = count_calls(monkeypatch, (gast, "run"), (evaluate, "_beside_original"))
    assert run(*arguments) == 1
    printed = capsys.readouterr()
    assert "1 of 2 pairs failed" in printed.err and "[red]" in printed.out
    good, bad, mean = csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines())
    assert (good["style"], good["status"], bad["status"]) == ("'=1+1 [red]", "done", "failed")
    assert "not a picture" in bad["error"] and float(mean["sifid"]) == float(good["sifid"]) > 0

    shutil.copy(made / "styles/photo1.png", styles / "broken.png")
    assert run(*arguments) == 0 and calls == {"run": 3, "_beside_original": 2}
    assert run(*arguments) == 0 and calls == {"run": 3, "_beside_original": 2}
    assert run(*arguments, "--score-resolution", 72) == 0 and calls == {"run": 3, "_beside_original": 4}
    for change in (["--steps", 3], ["--seed", 1]):
        assert run(*arguments, *change) == 1
        assert "from other inputs or settings" in capsys.readouterr().err


def test_a_stopped_pair_goes_on_from_its_checkpoint(made, tmp_path, monkeypatch):
    step, steps = Stylizer.step, []

    def step_and_signal(job):
        steps.append(job.steps_done)
        if len(steps) == 1:
            signal.raise_signal(signal.SIGINT)
        return step(job)

    monkeypatch.setattr(Stylizer, "step", step_and_signal)
    arguments = splat_files(tmp_path)[0], made / "styles/photo0.png", tmp_path / "out"
    with pytest.raises(gsst.Stopped):
        gsst.stylize_batch(*arguments, protocol="none", vgg=made / "vgg", **GAST)
    assert not gsst.stylize_batch(*arguments, protocol="none", vgg=made / "vgg", **GAST).failed
    assert steps == [0, 1]


def logged_batch(scenes, styles, folder, options):
    real = stylize.run

    def logged(spec, cache):
        with (folder / f"rank{os.environ['RANK']}.txt").open("a") as log:
            print(spec.destination.output.relative_to(folder / "out"), file=log)
        return real(spec, cache)

    stylize.run = logged
    result = gsst.stylize_batch(scenes, styles, folder / "out", **options)
    assert (len(result.rows), len(result.failed)) == (6, 2)


def test_two_processes_do_each_pair_exactly_once(made, tmp_path):
    (tmp_path / "empty").mkdir()
    scenes = [made / "scenes/left", made / "scenes/right", tmp_path / "empty"]
    assert run_ranks(2, logged_batch, scenes, made / "styles", tmp_path, stylos(made)) == [0, 0]
    first, second = ((tmp_path / f"rank{rank}.txt").read_text().split() for rank in range(2))
    assert len(first) == len(second) == 3
    assert first + second == [f"{scene.name}/photo{style}.ply" for scene in scenes for style in range(2)]
    assert len(list((tmp_path / "out").glob("*/*.ply"))) == 4


def test_a_capture_is_reconstructed_once_for_all_its_styles(made, tmp_path, monkeypatch):
    calls = count_calls(monkeypatch, (reconstruct, "_fit"))
    options = GAST | {"vgg": made / "vgg", "reconstruct_steps": 20, "protocol": "none"}
    result = gsst.stylize_batch(
        write_capture(tmp_path / "wall"), made / "styles", tmp_path / "out", **options
    )
    assert not result.failed and calls == {"_fit": 1}


def test_clashing_names_are_told_apart(tmp_path):
    scenes = [
        tmp_path / "a/point_cloud.ply",
        tmp_path / "b/point_cloud.ply",
        tmp_path / "a/../a/point_cloud.ply",
    ]
    styles = [tmp_path / name for name in ("sea.jpg", "Sea.png", "sea.views.png")]
    for path in scenes + styles:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    pairs = batch.BatchSpec.of({"scene": scenes, "style": styles, "output": tmp_path / "out"}).pairs
    assert [pair.name for pair in pairs] == [
        f"{row}_point_cloud/{column}" for row in "ab" for column in ("sea_jpg", "Sea_png", "sea_views")
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stepz": 3}, "Did you mean 'steps'"),
        ({"steps": -1}, "steps must be"),
        ({"format": "obj"}, "obj"),
        ({"artscore": "file.pth"}, "--artscore does nothing with --protocol gsst"),
        ({"method": "stylos", "dino": "folder"}, "--dino does nothing with --protocol stylos"),
        ({"method": "stylos", "protocol": "gsst"}, "needs an original"),
        ({"method": "stylos", "steps": 3}, "--steps is for GAST"),
    ],
)
def test_a_mistake_is_refused_before_any_pair(made, tmp_path, options, message):
    with pytest.raises(gsst.GsstError, match=message):
        gsst.stylize_batch(made / "scenes/left", made / "styles", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
