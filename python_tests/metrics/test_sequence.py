import json
import math
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import gsst
from gsst.cli.main import main
from gsst.io.cameras import save_cameras
from gsst.metrics.sequence import SequenceEvaluator, carried, frame_of
from gsst.networks.lpips import Lpips
from gsst.networks.vgg import Vgg16
from python_tests.metrics.scenes import cameras_at, sheet

CPU = torch.device("cpu")


def corners(x, y, width, height):
    for column in (math.floor(x), math.floor(x) + 1):
        for row in (math.floor(y), math.floor(y) + 1):
            if 0 <= column < width and 0 <= row < height:
                yield row, column, (1 - abs(column - x)) * (1 - abs(row - y))


def test_the_warp_is_the_papers_pixel_by_pixel():
    random, (height, width) = np.random.default_rng(0), (6, 9)
    first = 100 + random.uniform(0, 2, (height, width, 3))
    second, flow = first + random.normal(0, 0.3, first.shape), random.normal(0, 1.5, (height, width, 2))
    sums, weights = np.zeros_like(first), np.zeros((height, width, 1))
    for y, x in np.ndindex(height, width):
        right, down = flow[y, x]
        sampled = corners(x + right * width / (width - 1), y + down * height / (height - 1), width, height)
        back = sum(share * second[row, column] for row, column, share in sampled)
        trust = math.exp(max(-10, -10 * np.abs(first[y, x] - back).mean()))
        for row, column, share in corners(x + right, y + down, width, height):
            sums[row, column] += share * trust * first[y, x]
            weights[row, column] += share * trust
    splat, seen = carried(*map(torch.from_numpy, (first, second, flow)))
    assert (weights == 0).any()
    np.testing.assert_allclose(splat, sums / (weights + 1e-7), atol=1e-3)
    np.testing.assert_allclose(seen, second * (weights > 0))


def sliding():
    return sheet(4.0, 5.0, spacing=0.2), cameras_at(*((0.05 * step, 0) for step in range(9)))


def test_flow_follows_a_steady_scene_and_flicker_shows_at_odd_gaps():
    splats, cameras = sliding()
    frames = [frame_of(splats, cameras[view]) for view in range(9)]
    evaluator = SequenceEvaluator(CPU, lpips=False)
    steady = evaluator.score(frames)
    unwarped = float((frames[0] / 255 - frames[7] / 255).square().mean().sqrt())
    assert steady.short_rmse < 0.01 and steady.long_rmse < 0.2 * unwarped
    flickering = evaluator.score([frame + 20 * (view % 2) for view, frame in enumerate(frames)])
    assert [flickering.short_rmse, flickering.long_rmse] == pytest.approx([20 / 255] * 2, rel=0.15)
    assert evaluator.score(frames[:7]).long_rmse is None


@pytest.mark.skipif(not find_spec("lpips"), reason="needs the lpips package")
def test_lpips_gets_unscaled_pixels_and_holds_in_half_precision(real_weights):
    splats, cameras = sliding()
    first, second = frame_of(splats, cameras[0]), frame_of(splats, cameras[8]).flip(2)
    evaluator, exact = SequenceEvaluator(CPU), Lpips()
    exact.features = Vgg16(layers=exact.features.layers, dtype=torch.float32)
    expected = exact(*((each + 1) / 2 for each in evaluator.pair(first, second)))
    assert evaluator.score([first, second]).short_lpips == pytest.approx(float(expected), rel=0.02)


def test_the_command(tmp_path, capsys, monkeypatch):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["evaluate", str(tmp_path / "wall.ply"), "--no-lpips", *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    splats, cameras = sliding()
    gsst.save(splats, tmp_path / "wall.ply")
    assert "--cameras" in run("--protocol", "stylos")[1]
    save_cameras(cameras, tmp_path / "wall.cameras.json")
    assert "--scene" in run()[1] and "--artscore does nothing" in run("--artscore", "art.pth")[1]
    assert "--style-depth does nothing" in run("--protocol", "stylos", "--style-depth", "relief")[1]
    assert "art.pth does not exist" in run("--protocol", "stylos", "--artscore", "art.pth")[1]

    scores = iter(range(9))
    monkeypatch.setattr("gsst.metrics.sequence.ArtScore", lambda *_: lambda image: next(scores))
    code, printed = run("--protocol", "stylos", "--artscore", "art.pth")
    record = json.loads((tmp_path / "wall.evaluation.json").read_text())
    assert code == 0 and "Long-range RMSE" in printed and (tmp_path / "wall.evaluation.png").exists()
    assert (record["flow"], record["frames"], record["scores"]["artscore"]) == ("DIS", 9, 4)
