"""What a run may be told about its regions and styles, from the flag to the result."""

import json
import signal
from pathlib import Path

import pytest
import torch
from PIL import ImageOps

import gsst
from gsst.gast.stylizer import Stylizer
from gsst.io.images import save_png
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.pictures.sheets import to_image
from python_tests.gast.scenes import painting, wall
from python_tests.jobs.running import before_step, stylize
from python_tests.reconstruct.captures import write_capture

HALVES = ["--region=box:-9,-9,-9,0,9,9", "--region=rest"]


def change_by_half(name):
    before = wall()
    after = gsst.load("out/a.ply")[: len(before)]
    change = (getattr(after, name) - getattr(before, name)).abs().flatten(1).mean(1)
    return float(change[before.means[:, 0] < 0].mean()), float(change[before.means[:, 0] > 0].mean())


def test_one_style_goes_on_two_regions_each_with_its_own_controls(command):
    assert stylize(command(*HALVES, "--strength=0", "--strength=1", steps=2)) == 0
    left, right = change_by_half("sh")
    assert left == 0 < right
    assert [style["strength"] for style in json.loads(Path("out/a.json").read_text())["styles"]] == [0, 1]
    assert stylize(command(*HALVES, "--geometry=1", "--geometry=0", "--force", steps=2)) == 0
    left, right = change_by_half("means")
    assert left > 0 == right and min(change_by_half("sh")) > 0


def test_a_config_gives_them_as_lists_and_a_resumed_run_must_keep_them(command, here, monkeypatch, capsys):
    (here / "c.toml").write_text("version = 2\ndetail = [0.5, 2]\nstroke-size = [1, 2]\nfeather = 0.25")
    before_step(monkeypatch, Stylizer, 0, lambda _: signal.raise_signal(signal.SIGINT))
    assert stylize(command(*HALVES, config="c.toml")) == 130
    record = json.loads(Path("out/a.json").read_text())
    assert [(each["detail"], each["stroke_size"]) for each in record["styles"]] == [(0.5, 1), (2, 2)]
    assert record["settings"]["feather"] == 0.25
    assert stylize(command(*HALVES, "--resume", "--detail=2", "--detail=0.5", config="c.toml")) == 1
    assert "its controls changed" in capsys.readouterr().err


def test_a_blend_takes_one_value_for_each_region():
    given = {
        "scene": wall(),
        "style": ["a", "b", "c"],
        "region": ["sphere:0,0,0,1", "rest", "sphere:0,0,0,1"],
    }
    assert [style.controls["detail"] for style in StylizeSpec.of(given | {"detail": [2, 0]}).styles] == [
        2,
        0,
        2,
    ]
    for wrong, cause in [
        ({"detail": [1] * 4}, "4 times, for 2 regions"),
        ({"feather": [0, 7]}, "feather must be"),
    ]:
        with pytest.raises(gsst.GsstError, match=cause):
            StylizeSpec.of(given | wrong)


@pytest.mark.parametrize("around", ["a border", "transparency"])
def test_what_lies_around_a_painting_is_not_paint(command, around):
    def brightness(style):
        assert stylize(command("--force", style=style, steps=0)) == 0
        return float(gsst.load("out/a.ply").base_colors.mean())

    picture = to_image(painting()).convert("RGB" if around == "a border" else "RGBA")
    ImageOps.expand(picture, 12, (255, 255, 255, 0)[: len(picture.mode)]).save("framed.png")
    assert brightness("framed.png") == pytest.approx(brightness("red.png"), abs=0.03)  # Half of it is white.


@pytest.mark.parametrize(("flags", "masks"), [([], 1), (["--no-masks"], 0)])
def test_no_masks_reaches_the_reconstruction_of_a_capture(command, here, flags, masks):
    save_png(torch.ones(48, 64), write_capture(here / "shots") / "masks/03.png")
    assert stylize(command(*flags, scene="shots", reconstruct_steps=2, steps=0)) == 0
    (record,) = here.glob("out/shots-unstylized-????????.json")
    assert json.loads(record.read_text())["masks"] == masks
