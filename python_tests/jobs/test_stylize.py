import json
import subprocess
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path

import pytest
import torch
from PIL import Image

import gsst
from gsst.gast.settings import PRESETS, GastSettings
from gsst.gast.stylizer import Stylizer
from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from python_tests.gast.scenes import cameras, wall
from python_tests.jobs.running import before_step, files_in, stylize


def record():
    return json.loads(Path("out/a.json").read_text())


def test_the_command_writes_what_python_returns(command, here, quick, capsys):
    inputs = files_in(here / "in")
    assert stylize(command("--preset=preview", "--stroke-size=2", "--no-negative")) == 0
    assert capsys.readouterr().out == ""
    assert set(files_in(here / "out")) == {"a.ply", "a.png", "a.json", "a.cameras.json"}
    assert files_in(here / "in") == inputs

    splats, views = gsst.load("in/wall.ply"), gsst.load_cameras("in/cameras.json")
    result = gsst.stylize(
        splats, Image.open("red.png"), views, "preview", stroke_size=2, negative=False, **quick
    )
    gsst.save(result.splats, "python.ply")
    assert (here / "python.ply").read_bytes() == (here / "out/a.ply").read_bytes()
    assert not result.splats.means[: len(splats)].equal(splats.means)
    red, _, blue = result.splats.base_colors.mean(0)
    assert red > blue + 0.3

    changes = {name: quick[name] for name in ("steps", "resolution", "color_steps", "geometry_steps")}
    settings = replace(PRESETS["preview"], stroke_size=2, negative=False, **changes)
    assert record()["settings"] == result.record["settings"] == asdict(settings)
    assert (record()["version"], record()["finished"], record()["steps_done"]) == (1, True, 4)
    assert record()["styles"][0] == {"image": "red.png", "weight": 1, "depth": "relief", "region": None}
    assert record()["peak_memory"]["host_bytes"] > 1e7


def test_the_output_is_named_after_scene_and_style_by_default(command, here):
    assert stylize(command(output=None, steps=0)) == 0
    assert (here / "wall_red.ply").exists()


def test_the_full_help_lists_every_setting_without_importing_torch():
    program = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules))\n"
    program += "from gsst.cli.main import main; main(['stylize', '--help-all'])"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env={"COLUMNS": "200"}
    )
    assert done.stdout.endswith("False\n"), done.stderr
    assert all(f"--{entry.name.replace('_', '-')} " in done.stdout for entry in fields(GastSettings))


@pytest.mark.parametrize("beside", ["nothing", "cameras that face away", "cameras turned off"])
def test_views_are_chosen_without_usable_cameras(command, here, beside):
    away = cameras()
    away.viewmats[:, 2, 3] = -4
    if beside == "nothing":
        (here / "in/cameras.json").unlink()
    elif beside == "cameras that face away":
        save_cameras(away, here / "in/cameras.json")
    turned_off = "none" if beside == "cameras turned off" else None
    assert stylize(command(steps=0, up="-y", views=2, layout="front", cameras=turned_off)) == 0
    assert record()["cameras"] == {
        "count": 2,
        "source": None,
        "chosen": {"layout": "front", "up": [0, -1, 0]},
    }
    assert (here / "out/a.views.png").exists()
    assert len(gsst.load_cameras("out/a.cameras.json")) == 2


def test_a_style_to_each_region(command):
    regions = ["--region=box:-9,-9,-9,0,9,9", "--style=blue.png", "--region=rest"]
    assert stylize(command(*regions, steps=0, split_budget=0)) == 0
    painted = gsst.load("out/a.ply")
    redness, left = painted.base_colors[:, 0] - painted.base_colors[:, 2], painted.means[:, 0] < 0
    assert redness[left].mean() > 0.3 > -0.3 > redness[~left].mean()


def test_weights_blend_styles_and_a_palette_replaces_their_colours(command):
    def redness(*more):
        assert stylize(command("--force", *more, steps=0, color_match="linear")) == 0
        red, _, blue = gsst.load("out/a.ply").base_colors.mean(0)
        return red - blue

    assert redness("--style=blue.png", "--style-weight=3", "--style-weight=1") == pytest.approx(0.3, abs=0.07)
    assert redness("--palette=blue.png") == pytest.approx(-0.6, abs=0.07)


def test_masks_leave_the_rest_untouched(command, here):
    mask = torch.zeros(24, 32)
    mask[:, :16] = 1
    save_png(mask, here / "masks" / f"{gsst.load_cameras('in/cameras.json').names[1]}.png")
    assert stylize(command(region="masks", split_budget=0)) == 0
    before, after = gsst.load("in/wall.ply"), gsst.load("out/a.ply")
    changed = (before.sh != after.sh).any(2)[:, 0]
    assert changed[before.means[:, 0] < -0.3].all()
    assert not changed[before.means[:, 0] > 0.3].any()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"scene": "missing.ply"}, "missing.ply does not exist"),
        ({"scene": "cut.ply"}, "cut.ply"),
        ({"scene": "red.png"}, "red.png"),
        ({"scene": "empty"}, "no splat and no photos"),
        ({"style": "missing.png"}, "missing.png"),
        ({"style": "cut.ply"}, "cut.ply is not a picture"),
        ({"cameras": "away.json"}, "away.json: "),
        ({"cameras": "missing.json"}, "missing.json"),
        ({"output": "out/a.obj"}, "extension"),
        ({"output": "in/wall.spz"}, "side files"),
        ({"video": "out/a.gif"}, ".mp4"),
        ({"strength": 9}, "strength must be"),
        ({"geometry": "nan"}, "geometry must be"),
        ({"preset": "[bold]fast"}, "'[bold]fast'"),
        ({"method": "other"}, "Unknown method"),
        ({"device": "tpu"}, "Unknown device"),
        ({"up": "sideways"}, "up direction"),
        ({"region": "box:1,2,3"}, "not a region"),
        ({"region": "sphere:9,9,9,1"}, "No Gaussian is in"),
        ({"region": "empty"}, "No mask"),
        ({"style_weight": -1}, "style-weight must be"),
        ({"style_depth": "missing.npy"}, "missing.npy"),
        ({"resolution": 16384, "steps": 1}, "--resolution"),
    ],
)
def test_bad_input_is_named_before_any_step(command, here, capsys, monkeypatch, changes, cause):
    (here / "cut.ply").write_bytes((here / "in/wall.ply").read_bytes()[:2000])
    (here / "empty").mkdir()
    away = cameras()
    away.viewmats[:, 2, 3] = -4
    save_cameras(away, here / "away.json")
    monkeypatch.setattr("gsst.run.memory.total_memory", lambda: 2**33)
    before_step(monkeypatch, Stylizer, 0, lambda _: pytest.fail("took a step"))
    files = files_in(here)
    assert stylize(command(**changes)) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("Error: ") and cause in last
    assert files_in(here) == files


def test_python_names_its_mistakes(quick):
    style = torch.rand(8, 8, 3)
    with pytest.raises(gsst.GsstError, match=r"'strenght'\. Did you mean 'strength'"):
        gsst.stylize(wall(), style, strenght=1)
    with pytest.raises(gsst.GsstError, match=r"gsst\.load"):
        gsst.stylize("scene.ply", style)
    with pytest.raises(gsst.GsstError, match="once for each style"):
        gsst.stylize(wall(), [style] * 3, style_weight=[1, 2])
    with pytest.raises(gsst.GsstError, match="no Gaussians"):
        gsst.stylize(wall()[:0], style)


def test_the_live_view_is_given_the_run(command, monkeypatch):
    pytest.importorskip("viser")
    shown = []
    monkeypatch.setattr("gsst.run.driver._SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr("gsst.viewer.live.LiveView.watched", True)
    monkeypatch.setattr("gsst.viewer.live.LiveView.update", lambda _, splats, status: shown.append(status))
    assert stylize(command("--view", port=0)) == 0
    assert shown[0] == "Step 1 of 4"
