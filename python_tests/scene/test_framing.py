"""Wide views and orbits hold the whole subject, and stay on the sides that were captured."""

import pytest
import torch
from PIL import Image

import gsst
from gsst.io.cameras import save_cameras
from gsst.scene.paths import camera_path, look_at
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.scene.viewpoints import choose_viewpoints
from gsst.scene.visibility import depths_in_frame

from . import made_scenes as made
from .made_scenes import UP, ring

Z_UP = ViewpointSettings(up="z")


def holding(points, cameras):
    """[C] whether each view holds every point."""
    return (depths_in_frame(points, cameras) > 0).all(1)


def degrees_from_x(cameras):
    return torch.atan2(cameras.centers[:, 1], cameras.centers[:, 0]).rad2deg().abs()


def test_a_plain_mast_of_a_few_gaussians_is_held_and_a_floater_is_not():
    figure = made.snowman()
    heights = torch.linspace(1.6, 2.2, 12)
    mast, floater = made.blobs(heights[:, None] * UP, 0.04), made.blobs(torch.tensor([[3.0, 0, 3]]), 0.04)
    cameras = choose_viewpoints(Splats.concatenate([figure, mast, floater]), Z_UP).cameras
    assert holding(mast.means, cameras).sum() >= 24 > 4 * holding(floater.means, cameras).sum()


def test_a_detailed_hand_is_not_taken_for_the_subject():
    figure = made.snowman()
    arm = made.blobs(torch.tensor([0.0, 0, 1]) + torch.rand(60, 1) * torch.tensor([0.7, 0, 0]), 0.03)
    hand, floor = made.ball((0.75, 0, 1.0), 0.06, 900), made.panel((-2, -2, 0), (4, 0, 0), (0, 4, 0), 0.08)
    cameras = choose_viewpoints(Splats.concatenate([figure, arm, hand, floor]), Z_UP).cameras
    assert holding(figure.means[figure.means[:, 2] > 0.1], cameras).sum() >= 24


def test_st_peter_keeps_his_head(shared):
    statue = gsst.load(shared / "look/st-peter.sog")
    solid = statue.means[statue.opacity_logits > 0]
    head = solid[solid[:, 1] < solid[:, 1].quantile(0.1)]
    cameras = choose_viewpoints(statue).cameras
    for views in (cameras, camera_path(statue, cameras, frames=24)):
        assert ((depths_in_frame(head, views) > 0).float().mean(1) > 0.999).sum() >= 24


def test_an_orbit_steps_back_to_hold_a_long_object_from_its_side():
    torch.manual_seed(0)
    bench = made.box((-2, -0.3, 0), (2, 0.3, 0.5), 0.1)
    eyes = torch.tensor(
        [[3.6, 0.4, 1], [3.6, -0.4, 1], [0, 5, 1], [-3.6, 0.4, 1], [-3.6, -0.4, 1], [0, -5, 1]]
    )
    cameras = look_at(eyes, torch.tensor([0, 0, 0.25]), UP, 64, (64, 48))
    assert holding(bench.means, camera_path(bench, cameras, "orbit", 24)).all()


def test_an_orbit_stays_out_of_a_quarter_that_no_camera_saw():
    path = camera_path(made.snowman(), ring(28, arc=280), "orbit", 40)
    bearings = torch.atan2(path.centers[:, 1], path.centers[:, 0]).rad2deg() % 360
    assert bearings.min() < 10 and 260 < bearings.max() < 271


def test_an_object_without_a_back_is_seen_from_the_front():
    figure = made.snowman()
    assert degrees_from_x(choose_viewpoints(figure, Z_UP).cameras).max() > 160
    mask = figure[figure.means[:, 0] > 0]
    cameras = choose_viewpoints(mask, ViewpointSettings(up="z", layout="object")).cameras
    for views in (cameras, camera_path(mask, cameras, "orbit", 24)):
        assert 40 < degrees_from_x(views).max() < 80


def test_a_half_walk_round_a_garden_is_not_made_a_whole_one():
    garden = made.garden()
    # The photographer stood towards +x, and never saw what lay behind.
    garden = garden[(garden.means[:, 0] < 0.3 * garden.means[:, 1].abs()) | (garden.means.norm(dim=1) < 2.2)]
    cameras = choose_viewpoints(garden, Z_UP).cameras
    assert 60 < degrees_from_x(camera_path(garden, cameras, "orbit", 24)).max() < 125


@pytest.mark.parametrize(("settings", "upright"), [({}, True), ({"up": "-z"}, False)])
def test_before_takes_the_results_cameras_unless_told_otherwise(tmp_path, settings, upright):
    figure = made.snowman()
    figure.sh[figure.means[:, 2] > 1.2, 0] = torch.tensor([2.0, -2.0, -2.0])  # a red head
    for name in ("original.ply", "painted.ply"):
        gsst.save(figure, tmp_path / name)
    save_cameras(ring(radius=2.5, height=0.8), tmp_path / "painted.cameras.json")
    (still,) = gsst.render_files(
        tmp_path / "painted.ply",
        tmp_path / "a.png",
        before=tmp_path / "original.ply",
        resolution=64,
        **settings,
    )
    picture = Image.open(still).convert("RGB")
    red, green, _ = torch.tensor(list(picture.tobytes())).view(picture.height, picture.width, 3).unbind(-1)
    rows = (red > green + 100).nonzero()[:, 0].float()
    assert (rows.mean() < picture.height / 2) == upright
    assert (picture.height == 48) == upright  # the stored cameras are wide, and chosen ones are tall
