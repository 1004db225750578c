import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from gsst.errors import GsstError
from gsst.metrics.consistency import warp, with_surface_depth
from gsst.metrics.content import content_kept, layout_kept
from gsst.metrics.geometry import center_shift, check_same_frame, shape_change
from gsst.metrics.pixels import contrast, speckle
from gsst.metrics.shots import Shot, choose_stations
from gsst.metrics.style import NormalFit, frechet_distance, patch_distance
from gsst.ops.match import prepare_keys
from gsst.scene.splats import Splats
from python_tests.metrics import scenes
from python_tests.metrics.scenes import HEIGHT, WALL_DEPTH, WIDTH, cameras_at, moved, noise_like

EVERYWHERE = torch.ones(HEIGHT, WIDTH, dtype=torch.bool)


def flat_shot(color, depth=WALL_DEPTH, x=0.0):
    return Shot(cameras_at((x, 0)), color, torch.full((HEIGHT, WIDTH), depth), EVERYWHERE.clone())


def random_picture(seed=0):
    return noise_like(torch.empty(HEIGHT, WIDTH, 3), seed).sigmoid()


def test_frechet_distance_of_two_dimensional_gaussians():
    first = NormalFit(torch.tensor([1.0, 2]).double(), torch.tensor([[2.0, 1], [1, 3]]).double())
    second = NormalFit(torch.tensor([4.0, 6]).double(), torch.tensor([[5.0, -2], [-2, 1]]).double())
    # For a 2x2 matrix M, tr(M^1/2) = sqrt(tr M + 2 sqrt(det M)). Here tr M = 9 and det M = 5.
    assert frechet_distance(first, second) == pytest.approx(25 + 11 - 2 * math.sqrt(9 + 2 * math.sqrt(5)))
    singular = NormalFit.of(torch.tensor([[0.0, 7], [2, 7]]))
    assert frechet_distance(singular, singular) == pytest.approx(0, abs=1e-9)
    assert frechet_distance(singular, NormalFit.of(torch.tensor([[1.0, 7], [1, 7]]))) == pytest.approx(2)


def test_patch_distance_is_one_less_the_nearest_cosine():
    keys = prepare_keys([torch.tensor([[2.0, 0], [0, 0]]), torch.tensor([[0.0], [5]])])
    rows = torch.tensor([[[7.0, 0, 0], [0, 4, 3], [0, 1, 0]]])
    cells = torch.tensor([[True, True, False]])
    assert patch_distance([rows[..., :2], rows[..., 2:]], keys, cells) == pytest.approx((0 + 0.4) / 2)


def test_contrast_and_speckle_see_only_the_mask():
    picture = torch.full((HEIGHT, WIDTH, 3), 0.2)
    picture[:, WIDTH // 2 :] = 0.6
    assert contrast(picture, EVERYWHERE) == pytest.approx(0.2)
    assert speckle(picture, EVERYWHERE) == 0, "an edge is not speckle"
    picture[10, 10], picture[10, 80] = 0.6, 0.2
    assert speckle(picture, EVERYWHERE) == pytest.approx(0.4 * math.sqrt(2 / (HEIGHT * WIDTH)) / 0.2)
    assert speckle(picture, EVERYWHERE & (torch.arange(HEIGHT) != 10)[:, None]) == 0


def test_content_ignores_what_the_whole_picture_shares():
    features, cells = noise_like(torch.empty(9, 9, 200)), torch.ones(9, 9, dtype=torch.bool)
    assert content_kept(features, 3 * features + torch.arange(200), cells) == pytest.approx(1)
    assert content_kept(features, features + noise_like(features, 1), cells) == pytest.approx(
        0.5**0.5, abs=0.02
    )


def test_layout_is_a_correlation_over_the_mask():
    picture, mask = random_picture(), random_picture(1)[..., 0] > 0.5
    assert layout_kept(picture, torch.where(mask[..., None], 0.1 + picture / 2, 9), mask) == pytest.approx(1)
    assert layout_kept(picture, 1 - picture, mask) == pytest.approx(-1)
    assert layout_kept(picture, torch.full_like(picture, 0.3), mask) == pytest.approx(0, abs=0.01)


def test_warp_shifts_a_wall_by_its_parallax():
    picture = random_picture()
    source = flat_shot(picture.roll(-10, dims=1) + 0.125, x=0.5)  # 100 * 0.5 / 5 = 10 pixels
    source.depth[:8] = 2.0  # something that hides the wall from the source
    source.covered[-4:] = False
    warped, shared = warp(source, flat_shot(picture))
    expected = torch.zeros_like(shared)
    expected[8:-4, 10:] = True
    assert torch.equal(shared, expected)
    torch.testing.assert_close(warped, picture + 0.125 * expected[..., None], atol=1e-4, rtol=0)


def test_surface_depth_sees_through_haze():
    haze = scenes.sheet(2, 2.0, spacing=0.2)
    haze = replace(haze, opacity_logits=torch.full((len(haze),), -2.0))
    splats = Splats.concatenate([scenes.room(), haze])
    shot = Shot.of(splats, cameras_at((0, 0)), 0.01)
    depth = with_surface_depth(shot, splats, 0.01).depth
    assert shot.depth[:15].max() < 0.9 * WALL_DEPTH
    torch.testing.assert_close(depth[:15], torch.full((15, WIDTH), WALL_DEPTH), rtol=1e-3, atol=0)
    assert depth[HEIGHT // 2, WIDTH // 2] == pytest.approx(scenes.PANEL_DEPTH, rel=1e-3)


def test_shape_change_counts_pixels():
    before, after = flat_shot(random_picture(), 10.0), flat_shot(random_picture(), 11.0)
    before.covered[48:] = False  # 48 rows remain
    after.covered[:12] = after.covered[51:] = False  # 12 are lost and 3 are new
    after.depth[12:21] = 5.0  # 9 came near
    expected = {"holes": 12 / 48, "floaters": (3 + 9) / 48, "depth_change": (9 * 0.5 + 27 * 0.1) / 36}
    assert shape_change(before, after) == pytest.approx(expected)


def test_center_shift_needs_no_matching_rows():
    wall = moved(scenes.sheet(2, WALL_DEPTH), [300.0, 0, 0])
    split = Splats.concatenate([moved(wall, [0, 0, 0.03]), moved(wall, [0, 0, -0.03])])
    split.means[5] = torch.nan
    assert center_shift(wall, split[noise_like(split.opacity_logits).argsort()]) == pytest.approx(
        0.03, rel=1e-3
    )


def test_frames_are_told_apart():
    room = scenes.room()
    far_additions = Splats.concatenate(
        [moved(room, 0.1 * noise_like(room.means)), moved(room, 50.0), moved(room, 90.0)]
    )
    check_same_frame(room, far_additions)
    turned = functional.linear(room.means - 5, torch.tensor([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]])) + 5
    for means in (
        room.means + 0.5,
        room.means * 1.2,
        room.means / 100,
        room.means * torch.tensor([1, -1, -1]),
        turned,
    ):
        with pytest.raises(GsstError, match="do not share a frame"):
            check_same_frame(room, replace(room, means=means))
    with pytest.raises(GsstError, match="no Gaussians"):
        check_same_frame(room, room[:0])


def test_stations_are_new_views_at_the_stated_ranges():
    cameras = cameras_at((-2, -2), (2, -2), (2, 2), (-2, 2))
    for station in choose_stations(scenes.room(), cameras, 3, WALL_DEPTH):
        for name, degrees in {"short": 2, "long": 14}.items():
            eyes = torch.cat([station.camera.centers, station.partners[name].centers])
            assert torch.cdist(eyes, cameras.centers).min() > 0.1
            assert math.degrees((eyes[0] - eyes[1]).norm() / WALL_DEPTH) == pytest.approx(degrees, rel=0.1)
