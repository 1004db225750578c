from dataclasses import replace

import torch

from gsst.metrics.close_ups import close_up
from gsst.metrics.evaluator import Evaluator
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import Shot
from gsst.scene.splats import Splats
from python_tests.metrics import scenes
from python_tests.metrics.scenes import HEIGHT, WALL_DEPTH, WIDTH, cameras_at, noise_like

CAMERA = cameras_at((0.3, -0.2))


def shot_with(*patches):
    """Grey, with noise over a third of each side at each (left, top, contrast)."""
    color, noise = torch.full((HEIGHT, WIDTH, 3), 0.5), noise_like(torch.empty(HEIGHT // 3, WIDTH // 3, 3))
    for left, top, contrast in patches:
        color[top : top + HEIGHT // 3, left : left + WIDTH // 3] += contrast * noise
    return Shot(CAMERA, color, torch.ones(HEIGHT, WIDTH), torch.ones(HEIGHT, WIDTH, dtype=torch.bool))


def framed(camera):
    """The left, top, right and bottom of what a close-up sees, in the wide view's pixels."""
    assert torch.equal(camera.viewmats, CAMERA.viewmats) and camera.sizes == CAMERA.sizes
    corners = torch.tensor([[0.0, 0, 1], [WIDTH, HEIGHT, 1]])
    return (corners @ (CAMERA.Ks[0] @ camera.Ks[0].inverse()).T)[:, :2].flatten().round().tolist()


def test_close_ups_take_the_detailed_places_in_turn():
    shot = shot_with((8, 42, 0.05), (56, 6, 0.1), (56, 48, 0.01))
    first, second = [56, 6, 88, 30], [8, 42, 40, 66]
    assert [framed(close_up(shot, turn)) for turn in range(3)] == [first, second, first]


def test_an_outline_or_the_background_is_not_detail():
    shot = shot_with((0, 0, 0.2), (64, 48, 0.01))
    shot.color[:, :40] -= 0.5
    shot.covered[:, :40] = False
    assert framed(close_up(shot, 0)) == [64, 48, 96, 72]


def test_a_blank_view_has_a_close_up_too():
    assert framed(close_up(shot_with(), 0)) == [0, 0, 32, 24]


def test_only_close_ups_see_paint_finer_than_a_wide_views_pixels(scoring_weights):
    wall = scenes.sheet(1.2, WALL_DEPTH)
    grains = scenes.sheet(1.2, WALL_DEPTH - 0.01, spacing=0.02)
    grains = replace(grains, sh=grains.sh + noise_like(grains.sh))
    cameras = cameras_at((-0.2, 0), (0.2, 0), (0, 0.2))
    long_lens = cameras.Ks[:1].clone()
    long_lens[0, 0, 0] = long_lens[0, 1, 1] = 3 * scenes.FOCAL
    style = Shot.of(grains, replace(cameras[0], Ks=long_lens), 0.01).color
    evaluator = Evaluator(wall, cameras, style, EvaluationSettings(WIDTH, frames=1, lpips=False))
    smooth, grainy = evaluator.score(wall), evaluator.score(Splats.concatenate([wall, grains]))
    assert grainy.close_sifid < 0.2 * min(smooth.close_sifid, grainy.sifid)
    assert grainy.close_patch_distance < 0.85 * min(smooth.close_patch_distance, grainy.patch_distance)
    assert grainy.close_subject < grainy.subject
