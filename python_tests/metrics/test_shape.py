import math
from dataclasses import replace

import pytest
import torch

from gsst.metrics.evaluator import Evaluator
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import Shot
from gsst.metrics.surface import lit, lit_style, lit_view
from python_tests.metrics import scenes
from python_tests.metrics.scenes import FOCAL, HEIGHT, WALL_DEPTH, WIDTH, cameras_at, noise_like

X, Y = torch.meshgrid(torch.arange(float(WIDTH)), torch.arange(float(HEIGHT)), indexing="xy")
SOLID = torch.ones(HEIGHT, WIDTH, dtype=torch.bool)


def beads(x, y):
    return (torch.sin(3 * x) * torch.sin(3 * y)).abs()


def ridges(x, y):
    return torch.sin(3 * x).abs()


def test_a_plane_is_lit_by_its_normal_whatever_its_unit():
    # At a slope of 1/2 its normal is (-1, 0, 2) / sqrt(5), and the light is at (-1, -1, 0) / sqrt(2).
    cosine = 1 / math.sqrt(10)
    for heights, expected in ((X, cosine), (7 * Y, cosine), (-X / 9, -cosine), (X - Y, 0), (0 * X, 0)):
        torch.testing.assert_close(lit(heights, SOLID), torch.full_like(X, (1 + expected) / 2))


def test_relief_too_low_to_see_stays_flat():
    assert (lit(1e-4 * noise_like(X), SOLID) - 0.5).abs().max() < 0.01


def test_a_view_and_a_style_agree_on_which_way_is_near():
    nearness = beads(X / 20, Y / 20)
    depth = WALL_DEPTH * (-10 * nearness / FOCAL).exp()
    view = lit_view(Shot(cameras_at((0, 0)), torch.zeros(HEIGHT, WIDTH, 3), depth, SOLID))
    assert view.std() > 0.1 and (view - lit_style(nearness, HEIGHT // 2, 8)).abs().mean() < 0.02


def test_the_background_leaves_no_cliff():
    covered = X < 41
    shot = Shot(cameras_at((0, 0)), torch.zeros(HEIGHT, WIDTH, 3), WALL_DEPTH * covered, covered)
    assert (lit_view(shot) == 0.5).all()
    assert (lit_view(replace(shot, covered=~SOLID)) == 0.5).all()


@pytest.mark.parametrize(("own", "other"), [(beads, ridges), (ridges, beads)])
def test_the_styles_own_relief_beats_a_smooth_wall_and_another_relief(scoring_weights, own, other):
    wall = scenes.sheet(3.0, WALL_DEPTH, spacing=0.07)
    evaluator = Evaluator(
        wall,
        cameras_at((-0.3, 0), (0.3, 0), (0, 0.3)),
        noise_like(torch.empty(HEIGHT, WIDTH, 3)).sigmoid(),
        EvaluationSettings(WIDTH, frames=1, lpips=False),
        style_depth=own(X / 20, Y / 20),  # A pixel is 1/20 wide on the wall.
    )

    def distance(relief):
        means = wall.means.clone()
        means[:, 2] -= 0.15 * relief(means[:, 0], means[:, 1])
        return evaluator.score(replace(wall, means=means)).shape_distance

    smooth = evaluator.score(wall).shape_distance
    assert distance(own) < 0.6 * min(smooth, distance(other))
    assert evaluator.score(replace(wall, sh=noise_like(wall.sh))).shape_distance == smooth, (
        "paint is not shape"
    )
