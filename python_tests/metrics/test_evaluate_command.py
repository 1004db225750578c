import json
from dataclasses import replace
from importlib.metadata import PackageNotFoundError

import pytest
from PIL import Image

import gsst
from gsst.cli.main import main
from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from python_tests.metrics import scenes


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    room = scenes.room()
    gsst.save(room, "room.ply")
    gsst.save(replace(room, sh=room.sh.flip(2)), "painted.compressed.ply")
    gsst.save(scenes.moved(room, 3.0), "moved.ply")
    for name in ("painted", "moved"):
        save_cameras(scenes.training_cameras(), f"{name}.cameras.json")
    save_png(scenes.noise_like(room.means[:1600]).view(40, 40, 3).sigmoid(), "style.png")
    Image.new("L", (40, 20)).save("wide.png")
    return tmp_path


def evaluate(stylized, *options):
    small = ["--resolution", "64", "--frames", "2", "--style-depth", "relief"]
    with pytest.raises(SystemExit) as ended:
        main(["evaluate", stylized, "--scene", "room.ply", "--style", "style.png", *small, *options])
    return ended.value.code


def test_prints_a_table_and_writes_a_record_and_a_sheet(scoring_weights, folder, capsys, monkeypatch):
    def not_installed(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr("gsst.networks.lpips.distribution", not_installed)
    assert evaluate("painted.compressed.ply") == 0
    record, printed = json.loads((folder / "painted.evaluation.json").read_text()), capsys.readouterr()
    assert record["cameras"]["source"] == "painted.cameras.json"
    assert record["scores"]["content"] < record["original_scores"]["content"]
    assert (record["protocol"], record["style_depth"]) == (2, "relief") and "Protocol 2" in printed.out
    assert "Loading weights" not in printed.err
    lines = [line.split() for line in printed.out.splitlines()]
    for name, better in (("subject", "higher"), ("close_sifid", "lower"), ("shape_distance", "lower")):
        ending = [*(f"{record[column][name]:.4f}" for column in ("original_scores", "scores")), better]
        assert ending in [line[-3:] for line in lines]
    assert record["scores"]["long_lpips"] is None and "pip install --no-deps lpips" in printed.err
    assert Image.open(folder / "painted.evaluation.png").width > 5 * 64

    assert evaluate("painted.compressed.ply") == 1
    assert "already exists" in capsys.readouterr().err
    again = gsst.evaluate(
        "painted.compressed.ply",
        gsst.load("room.ply"),
        "style.png",
        resolution=64,
        frames=2,
        style_depth="relief",
    )
    assert again.record["scores"] == record["scores"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["moved.ply"], "do not share a frame"),
        (["missing.ply"], "missing.ply"),
        (["painted.compressed.ply", "--frames", "0"], "frames must be"),
        (["painted.compressed.ply", "-o", "scores.csv"], "must end in .json"),
        (["painted.compressed.ply", "-o", "style.json", "--force"], "never replaced"),
        (["painted.compressed.ply", "--style-depth", "wide.png"], "not the shape of the style"),
        (
            ["painted.compressed.ply", "--style-depth", "wide.png", "-o", "wide.json", "--force"],
            "never replaced",
        ),
        (["painted.compressed.ply", "--style-depth", "releif"], "releif is not a file"),
        (["painted.compressed.ply", "--dino", "nowhere"], "nowhere does not exist"),
        (["painted.compressed.ply", "-o", "painted.cameras.json", "--force"], "never replaced"),
    ],
)
def test_refuses_before_loading_a_network(folder, capsys, monkeypatch, arguments, message):
    monkeypatch.setattr("gsst.networks.hub.locate", lambda *_: pytest.fail("loaded a network"))
    files = set(folder.iterdir())
    assert evaluate(*arguments) == 1
    assert message in capsys.readouterr().err and set(folder.iterdir()) == files
