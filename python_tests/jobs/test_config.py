import json
import random
from contextlib import suppress

import pytest
from PIL import Image

from gsst.cli.flags import flags_of, read_config
from gsst.cli.stylize import PAINTING
from gsst.errors import GsstError
from gsst.gast.settings import GastSettings
from python_tests.jobs.running import stylize

CONFIG = """# Café
version = 1
scene = "../in/wall.ply"
style = ["../red.png", "../blue.png"]
style-weight = [1, 0.5]
style_depth = ["relief", "../depth.png"]
output = "a.ply"
preset = "paper"
steps = 0
strength = 0.25
geometry = 2
negative = false
"""


@pytest.mark.parametrize("saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_a_flag_beats_the_file_which_beats_the_preset(here, random_vgg, saved):
    (here / "job").mkdir()
    (here / "job/relief").touch()
    (here / "job/c.toml").write_bytes(saved.encode())
    Image.open("red.png").convert("L").save("depth.png")
    assert stylize(["--strength=0.5", "--config=job/c.toml", f"--vgg={random_vgg}"]) == 0
    record = json.loads((here / "job/a.json").read_text())
    expected = {"strength": 0.5, "geometry": 2, "negative": False, "geometry_steps": 90}
    assert {name: record["settings"][name] for name in expected} == expected
    assert [(style["weight"], style["depth"]) for style in record["styles"]] == [(1, "relief"), (0.5, "file")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"stroke = 2", "c.toml: Unknown setting 'stroke'. Did you mean 'stroke_size'?"),
        (b"steps = 1.5", "steps must be a whole number, not 1.5"),
        (b"steps = true", "steps must be a whole number"),
        (b'keep_colors = "no"', "keep-colors must be true or false"),
        (b'schedule = "both"', "schedule must be one of"),
        (b"palette = 3", "palette must be text"),
        (b"strength = 7", "strength must be a number from 0 to 2"),
        (b"[gast]\nsteps = 1", "Remove the heading [gast]"),
        (b"stroke-size = 1\nstroke_size = 2", "given twice"),
        (b"version = 3", "Upgrade gsst"),
        (b"steps 3", "line 1"),
        ("steps = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_mistakes_are_named(command, here, capsys, text, cause):
    (here / "c.toml").write_bytes(text)
    assert stylize(command(config="c.toml")) == 1
    assert cause in capsys.readouterr().err


def test_any_damage_gives_values_or_a_message(tmp_path):
    generator, flags, opened = random.Random(0), flags_of(GastSettings), 0
    for _ in range(300):
        text = bytearray(b'steps = 20\nschedule = "joint"\nnegative = false\nstrength = 0.5\n')
        text[generator.randrange(len(text))] = generator.choice(b'[]{}.="\n#0_-e\xff')
        (tmp_path / "c.toml").write_bytes(text)
        with suppress(GsstError):
            GastSettings(**read_config(tmp_path / "c.toml", flags))
            opened += 1
    assert 0 < opened < 150


def test_version_one_may_give_settings_that_are_gone_and_version_two_may_not(command, here, capsys):
    (here / "c.toml").write_text("tether = 0.004")
    assert stylize(command(config="c.toml", steps=0)) == 0
    assert "no longer has: tether" in capsys.readouterr().err
    (here / "c.toml").write_text("version = 2\ntether = 0.004")
    assert stylize(command(config="c.toml")) == 1 and "Unknown setting 'tether'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line", ['cameras = "in/cameras.json"', 'region = "in"', 'style-depth = "red.png"', 'vgg = "in"']
)
def test_a_path_is_never_taken_from_the_working_folder(command, here, capsys, line):
    (here / "job").mkdir()
    (here / "job/c.toml").write_text(line)
    assert stylize(command(config="job/c.toml", **{line.split()[0].replace("-", "_"): None})) == 1
    assert str(here / "job") in capsys.readouterr().err


def test_words_and_hub_names_are_no_paths(here):
    given = {"region": ["rest", "box:0,0,0,1,1,1"], "vgg": "timm/vgg16.tv_in1k", "cameras": "none"}
    (here / "in/c.toml").write_text(
        "\n".join(f"{name} = {json.dumps(value)}" for name, value in given.items())
    )
    assert (
        read_config(here / "in/c.toml", {name: flag for group in PAINTING for name, flag in group.items()})
        == given
    )


@pytest.mark.parametrize("path", [r"C:\Users\me\wave.jpg", r"new\tiles\bark.jpg"])
def test_a_windows_path_is_told_about_its_backslashes(command, here, capsys, path):
    (here / "c.toml").write_text(f"""# a "\\" in a comment\nvideo = '{path}'\npalette = "{path}" """)
    assert stylize(command(config="c.toml")) == 1
    assert "Line 3 has a backslash" in capsys.readouterr().err
