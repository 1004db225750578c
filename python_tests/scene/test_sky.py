"""A distant sky decides nothing about the subject, and is still seen."""

import pytest
import torch

from gsst.errors import GsstError
from gsst.scene.settings import ViewpointSettings
from gsst.scene.sky import find_sky
from gsst.scene.splats import Splats
from gsst.scene.viewpoints import choose_viewpoints
from gsst.scene.visibility import check_cameras, depth_range, depths_in_frame

from . import made_scenes as made
from .made_scenes import moved, moved_cameras, random_turn, ring


@pytest.mark.parametrize(
    ("count", "radius", "upper_half"),
    [(60, 1e4, False), (2000, 8, False), (40_000, 100, False), (40_000, 1000, True)],
)
def test_a_dome_is_found_whatever_its_share_and_distance(count, radius, upper_half):
    figure = made.snowman()
    scene = made.under_dome(figure, count, radius, upper_half)
    sky = find_sky(moved(scene, random_turn(0), 0.01, (3.0, 1.0, 2.0)))
    assert torch.equal(sky, torch.arange(len(scene)) >= len(figure))
    assert depth_range(scene, ring()) == depth_range(figure, ring())


def test_a_dome_that_the_ground_runs_up_to_is_found():
    figure, radii, angles = made.snowman(), 0.3 * 300 ** torch.rand(6000), 7 * torch.rand(6000)
    ground = made.blobs(torch.stack([radii * angles.cos(), radii * angles.sin(), 0 * radii], 1), 0.04 * radii)
    land = Splats.concatenate([figure, ground])
    sky = find_sky(made.under_dome(land, 3000, 100, upper_half=True))
    assert sky[len(land) :].all() and sky[: len(land)].float().mean() < 0.05


def test_walls_backgrounds_and_neighbours_are_no_sky():
    figure = made.snowman()
    scenes = {
        "room": made.room(),
        "floaters in a room": Splats.concatenate([made.room(), made.ball((3.0, 2, 1.4), 0.05, 600)]),
        "view": made.window_view()[0],
        "leaf before a view": Splats.concatenate(
            [made.window_view()[0], made.ball((0.0, 0.5, 0), 0.03, 900)]
        ),
        "two figures": Splats.concatenate([figure, moved(figure[::2], shift=(20.0, 0.0, 0.0))]),
        "avenue": made.avenue(20),
    }
    assert [name for name, scene in scenes.items() if find_sky(scene) is not None] == []


def test_the_subject_keeps_its_views_and_a_few_more_show_the_sky():
    figure, settings = made.snowman(), ViewpointSettings(up="z")
    scene = made.under_dome(figure, 20_000, 100, upper_half=True)
    alone, found = choose_viewpoints(figure, settings).cameras, choose_viewpoints(scene, settings)
    assert found.layout == "object" and torch.equal(found.cameras.viewmats[: len(alone)], alone.viewmats)

    def share_of_sky(cameras):
        return (depths_in_frame(scene.means[len(figure) :], cameras) > 0).any(0).float().mean()

    assert share_of_sky(alone) < 0.7 and share_of_sky(found.cameras) > 0.85


def test_a_sky_neither_disowns_the_right_cameras_nor_excuses_the_wrong_ones():
    scene = made.under_dome(made.snowman(), 40_000, 1000)
    assert len(check_cameras(scene, ring(4, arc=40), strict=True)) == 4
    with pytest.raises(GsstError, match="do not see the scene"):
        check_cameras(scene, moved_cameras(ring(4, arc=40), shift=(-50.0, 0.0, 0.0)))


def test_far_land_that_fills_the_view_does_not_push_the_near_plane_past_the_subject():
    hills = made.panel((-900, -900, -900), (0, 1800, 0), (0, 0, 1800), 15)
    scene = Splats.concatenate([made.snowman(), hills])
    assert depth_range(scene, ring(1, radius=2.5, height=1.0)).near < 0.5
