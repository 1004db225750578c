"""The scores of a batch: those stored under protocol 1, and the depth that shape is scored against.

`protocol1/` holds the inputs and, less its larger pictures, the output of `run_batch()` at commit 768d6e5.
"""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

import gsst
from gsst.metrics.scores import Scores
from gsst.networks.hub import WeightsUnavailable
from python_tests.networks.conftest import empty_hub  # noqa: F401
from python_tests.networks.test_depth import small_model  # noqa: F401

RECORD, RESULT = Path("grid/wall/dots.evaluation.json"), Path("grid/wall/dots.ply")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("protocol1"), tmp_path / "stored"))


def run_batch(output="grid", **changes):
    options = {"steps": 2, "resolution": 64, "style_depth": "relief"}
    options |= {"score_resolution": 64, "score_frames": 1, "score_lpips": False}
    return gsst.stylize_batch("wall.ply", "dots.png", output, **options | changes)


def test_an_old_batch_is_scored_again_once_and_not_painted_again(scoring_weights, monkeypatch, caplog):
    old, painted = json.loads(RECORD.read_text()), RESULT.read_bytes()
    assert old["protocol"] == 1 and Scores(**old["scores"]).subject is None
    monkeypatch.setattr(logging.getLogger("gsst"), "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, "gsst"):
        (row,) = run_batch().rows
    assert "was scored under protocol 1" in caplog.text and RESULT.read_bytes() == painted
    assert json.loads(RECORD.read_text())["protocol"] == 2
    assert json.loads(Path("grid/batch.json").read_text())["protocol_version"] == 2
    assert all(row[name] > 0 for name in ("subject", "close_subject", "close_sifid", "shape_distance"))
    # The old scores keep their definitions. VGG's precision depends on the processor.
    numbers = {name: value for name, value in old["scores"].items() if value is not None}
    assert {name: row[name] for name in numbers} == pytest.approx(numbers, rel=0.02, abs=1e-4)

    monkeypatch.setattr("gsst.jobs.evaluate.run", lambda *_, **__: pytest.fail("scored a second time"))
    assert run_batch().rows == [row]


def test_old_scores_that_cannot_be_renewed_stay_on_disk_and_out_of_the_table(empty_hub):  # noqa: F811
    old = RECORD.read_bytes()
    result = run_batch()
    assert "facebook/dinov2-small" in result.failed[0]["error"]
    assert result.means == {} and "sifid" not in Path("grid/scores.csv").read_text()
    assert RECORD.read_bytes() == old


def test_shape_is_scored_against_the_file_that_was_painted_with(scoring_weights):
    np.save("steps.npy", np.arange(24.0)[:, None].repeat(24, 1) // 6)
    found = run_batch("new", style_depth="steps.npy").means["shape_distance"]
    alone = {
        depth: gsst.evaluate(
            "new/wall/dots.ply",
            "wall.ply",
            "dots.png",
            style_depth=depth,
            resolution=64,
            frames=1,
            lpips=False,
        ).scores.shape_distance
        for depth in ("steps.npy", "relief")
    }
    assert found == pytest.approx(alone["steps.npy"]) and found != pytest.approx(alone["relief"], rel=0.01)


def test_auto_stays_what_it_came_to_when_painting(scoring_weights, small_model, monkeypatch):  # noqa: F811
    def offline(*_):
        raise WeightsUnavailable("no network")

    options = {"style_depth": "auto", "depth_model": small_model[1]}
    with monkeypatch.context() as patch:
        patch.setattr("gsst.networks.depth.predict", offline)
        gsst.stylize_batch(
            "wall.ply", "dots.png", "offline", steps=2, resolution=64, protocol="none", **options
        )
    for output, source in (("offline", "relief"), ("online", "model")):
        assert not run_batch(output, **options).failed
        assert json.loads(Path(output, "wall/dots.evaluation.json").read_text())["style_depth"] == source
