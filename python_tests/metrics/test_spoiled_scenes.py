"""Each score gets worse when the scene is spoiled in the way that it is meant to notice."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch

from gsst.metrics.evaluator import Evaluator
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import Shot
from gsst.scene.splats import Splats
from python_tests.metrics import scenes
from python_tests.metrics.scenes import moved, noise_like

ROOM = scenes.room()
SETTINGS = EvaluationSettings(resolution=scenes.WIDTH, frames=2)
STYLE = Shot.of(ROOM, scenes.cameras_at((0, 0)), 0.01).color  # so the room is already in its style


@pytest.fixture(scope="module")
def evaluator(scoring_weights):
    return Evaluator(ROOM, scenes.training_cameras(), STYLE, SETTINGS)


@pytest.fixture(scope="module")
def clean(evaluator):
    return evaluator.score(replace(ROOM))


def specks(count, depth, size):
    chosen = ROOM[noise_like(ROOM.opacity_logits).argsort()[:count]]
    chosen.means[:, 2] = depth
    return replace(chosen, log_scales=torch.full((count, 3), size).log(), sh=noise_like(chosen.sh).sign() * 2)


def test_an_unchanged_scene_keeps_everything_and_is_steady(clean):
    assert (clean.subject, clean.close_subject, clean.content, clean.layout) == pytest.approx((1,) * 4)
    assert clean.shape_distance is None, "no depth was given"
    assert (clean.depth_change, clean.center_shift, clean.holes, clean.floaters) == pytest.approx(
        (0,) * 4, abs=1e-6
    )
    assert clean.short_rmse < 0.03 and 0.6 < clean.long_overlap < clean.short_overlap


def test_washed_out_colour_raises_sifid(evaluator, clean):
    spoiled = evaluator.score(replace(ROOM, sh=ROOM.sh / 4))
    assert spoiled.sifid > 5 * clean.sifid
    assert spoiled.contrast == pytest.approx(clean.contrast / 4, rel=0.05)
    assert spoiled.long_relative_rmse == pytest.approx(clean.long_relative_rmse, rel=0.1), "fading is no cure"


def test_shuffled_colours_lose_brushwork_and_content(evaluator, clean):
    spoiled = evaluator.score(replace(ROOM, sh=ROOM.sh[noise_like(ROOM.opacity_logits).argsort()]))
    assert spoiled.patch_distance > 1.5 * clean.patch_distance
    assert spoiled.content < 0.5 and spoiled.layout < 0.2


def test_the_subject_outlasts_new_colours_but_not_flat_paint(evaluator):
    recolored, flat = (evaluator.score(replace(ROOM, sh=sh)) for sh in (ROOM.sh.roll(1, 2), 0 * ROOM.sh))
    assert flat.subject < 0.4 and flat.close_subject < 0.4
    assert recolored.subject > 0.45 and recolored.close_subject > 0.45


def test_colour_that_changes_with_the_view_is_inconsistent(evaluator, clean):
    flicker = 25 * noise_like(ROOM.sh.repeat(1, 3, 1)) * torch.tensor([1.0, 0, 1])[:, None]
    flicker[:, 1] = (flicker[:, 0] * ROOM.means[:, 1:2] + flicker[:, 2] * ROOM.means[:, :1]) / ROOM.means[
        :, 2:
    ]
    spoiled = evaluator.score(replace(ROOM, sh=torch.cat([ROOM.sh, flicker], dim=1)))
    for score in ("rmse", "relative_rmse", *["lpips"] * bool(find_spec("lpips"))):
        short, long = (getattr(spoiled, f"{name}_{score}") for name in ("short", "long"))
        assert long > short > 1.5 * getattr(clean, f"short_{score}")
        assert long > 1.5 * getattr(clean, f"long_{score}")


def test_dust_is_speckle(evaluator, clean):
    assert evaluator.score(Splats.concatenate([ROOM, specks(600, 4.95, 1e-3)])).speckle > 3 * clean.speckle


def test_floaters_are_counted_and_hide_shared_pixels(evaluator, clean):
    spoiled = evaluator.score(Splats.concatenate([ROOM, specks(400, 2.5, 0.04)]))
    assert spoiled.floaters > 0.03 and spoiled.holes == 0
    assert (
        spoiled.long_overlap < clean.long_overlap - 0.03
        and spoiled.short_overlap < clean.short_overlap - 0.02
    )


def test_holes_are_counted(evaluator):
    assert evaluator.score(ROOM[(ROOM.means[:, 0] - 1.5).abs() > 0.5]).holes > 0.1


def test_moved_geometry_is_measured_in_the_scenes_own_depth(evaluator):
    spoiled = evaluator.score(moved(ROOM, [0, 0, 0.1]))
    assert (spoiled.depth_change, spoiled.center_shift) == pytest.approx((0.02, 0.02), rel=0.1)


def test_the_background_is_left_out(scoring_weights, monkeypatch):
    panel = scenes.sheet(1.2, scenes.WALL_DEPTH)
    evaluator = Evaluator(panel, scenes.training_cameras(), STYLE, replace(SETTINGS, lpips=False))
    on_black, shoot = evaluator.score(panel), evaluator.shot

    def shoot_on_white(splats, camera):
        shot = shoot(splats, camera)
        return replace(shot, color=torch.where(shot.covered[..., None], shot.color, 1))

    monkeypatch.setattr(evaluator, "shot", shoot_on_white)
    on_white = evaluator.score(panel)
    for score in ("sifid", "contrast", "speckle", "long_rmse"):
        assert getattr(on_white, score) == pytest.approx(getattr(on_black, score), rel=0.01), score
    assert on_black.long_lpips is None
