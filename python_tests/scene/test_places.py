"""Places too large for one set of views."""

import pytest
import torch

from gsst.scene.area import ORDINARY_AREA, area_in_views, even_order, step_factor
from gsst.scene.paths import camera_path, look_at
from gsst.scene.settings import ViewpointSettings
from gsst.scene.viewpoints import choose_viewpoints
from gsst.scene.visibility import depths_in_frame

from . import made_scenes as made
from .made_scenes import UP, moved, random_turn, ring


def walk(stops):
    """Cameras beside an avenue, at these places along it."""
    targets = stops[:, None] * torch.tensor([1.0, 0, 0])
    return look_at(targets + torch.tensor([0, -2.0, 1.6]), targets, UP, 56, (64, 48))


def share_held_within(distance, scene, cameras):
    depths = depths_in_frame(scene.means[::7], cameras)
    return ((depths > 0) & (depths < distance)).any(0).float().mean()


def test_every_part_of_an_avenue_is_seen_from_near_and_its_tour_does_not_spin():
    turn = random_turn(2)
    scene = moved(made.avenue(20), turn, 3.0, (40.0, 0.0, 7.0))
    found = choose_viewpoints(scene)
    assert found.layout == "place" and torch.tensor(found.up) @ turn @ UP > 0.995
    assert share_held_within(3.0 * 6, scene, found.cameras) > 0.99
    forward = camera_path(scene, found.cameras).viewmats[:, 2, :3]
    assert (forward[1:] * forward[:-1]).sum(1).min() > 0.98


def test_a_street_is_seen_from_between_its_walls():
    street = made.box((0, 0, 0), (100, 6, 5), 0.3, without=["top"])
    found = choose_viewpoints(street, ViewpointSettings(up="z"))
    eyes = found.cameras.centers
    assert found.layout == "place" and (eyes > 0).all() and (eyes < torch.tensor([100, 6, 5])).all()
    assert share_held_within(15, street, found.cameras) > 0.9


def test_a_given_number_of_views_is_shared_among_the_parts():
    cameras = choose_viewpoints(made.avenue(12), ViewpointSettings(up="z", views=7)).cameras
    assert len(cameras) == 7 and cameras.centers[:, 0].std() > 5


@pytest.mark.parametrize("high", [(0.2, 0.2, 6), (6, 0.2, 0.2)], ids=["mast", "rod"])
def test_a_long_object_is_no_place(high):
    assert choose_viewpoints(made.box((0, 0, 0), high, 0.04), ViewpointSettings(up="z")).layout == "object"


def test_steps_follow_the_area_and_not_the_number_of_cameras():
    def area(plots, cameras):
        return area_in_views(made.avenue(plots), walk(torch.linspace(0, 2 * plots - 2, cameras)))

    short, long = area(5, 30), area(50, 300)
    assert 8 < long / short < 13 and area(50, 3000) == pytest.approx(long, rel=0.1)
    assert step_factor(short) == 1 and 5 <= step_factor(long) <= 10


def test_a_garden_is_ordinary_however_narrow_the_lens():
    cameras = ring(100, 4.0, 1.6)
    cameras.Ks[:, :2, :2] *= 1.6
    assert area_in_views(made.garden(), cameras) < ORDINARY_AREA


def test_crowded_cameras_do_not_crowd_out_the_others():
    stops = torch.cat([torch.rand(2900), torch.linspace(0, 100, 100)])
    chosen = stops[even_order(walk(stops), 2.5, 40)].sort().values
    assert len(chosen) == 40 and chosen.diff().max() < 5
