"""Each control does what it says, and more of it does more."""

from itertools import pairwise

import pytest
import torch

from gsst.errors import GsstError
from gsst.gast.colors import Palette
from gsst.gast.regions import Masks
from gsst.gast.schedule import level_for
from gsst.gast.settings import Box, GastSettings, Sphere
from gsst.gast.styles import Style
from gsst.scene.render import render
from gsst.scene.splats import Splats
from python_tests.gast.scenes import cameras, changed, painting, stylizer, wall

RED, BLUE = painting((0.8, 0.3, 0.2)), painting((0.2, 0.3, 0.8), seed=1)
LEFT, RIGHT = Box((-2, -2, -2), (0, 2, 2)), Box((0, -2, -2), (2, 2, 2))


def rises(values):
    return all(first < second for first, second in pairwise(values))


def picture(splats):
    return render(splats, cameras(1)).color


def redness(splats):
    return float((splats.base_colors[:, 0] - splats.base_colors[:, 2]).mean())


def left_mask(width=64, height=48):
    return (torch.arange(width) < width // 2).float().expand(height, -1)


def test_strength():
    scene = wall(sh_degree=1)
    results = [stylizer(scene, strength=value, steps=6).run() for value in (0, 0.3, 0.6, 1, 2)]
    assert not changed(scene, results[0])
    assert rises([(picture(result) - picture(scene)).norm() for result in results[:4]])
    assert rises([(result.means[: len(scene)] - scene.means).norm() for result in results[3:]])


def test_geometry():
    scene = wall()
    results = [stylizer(scene, geometry=value, split_budget=0).run() for value in (0.3, 1, 3)]
    assert rises([0, *((result.means - scene.means).norm() for result in results)])
    assert changed(scene, stylizer(scene, geometry=0).run()) == {"sh"}


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_strength_is_continuous_at_zero(preset):
    scene = wall(sh_degree=1)
    scene.sh[::3, 0] = 3  # out of range, so that clamping would show
    assert (picture(stylizer(scene, preset=preset, strength=1e-6).run()) - picture(scene)).abs().max() < 1e-4


def lettered():
    """A grey sheet that fills the views, with a dark cross and a ring."""
    scene = wall(half_width=2.4, side=70)
    x, y, _ = scene.means.T
    lines = (
        ((x + 0.7).abs() < 0.08) | ((y - 0.5).abs() < 0.08) | (((x - 0.6).hypot(y + 0.4) - 0.5).abs() < 0.08)
    )
    scene.sh[:] = torch.where(lines, -0.3, 0.3)[:, None, None]
    return scene


def test_detail_keeps_more_of_the_lines():
    def likeness(detail):
        pictures = (
            picture(each).mean(dim=-1)
            for each in (lettered(), stylizer(lettered(), detail=detail, steps=30).run())
        )
        return float(torch.stack([each.diff().flatten() for each in pictures]).corrcoef()[0, 1])

    assert rises([likeness(detail) for detail in (0, 0.7, 2)])


def test_the_surface_takes_the_styles_shape():
    """Two styles of the same colours, whose depths have ridges across and ridges down."""
    ridges = (torch.arange(96) * torch.pi / 12).sin().expand(96, -1)

    def slope_across_over_down(depth):
        scene = wall(half_width=2.4, side=70)
        scene.means[:, 2] = 0
        job = stylizer(
            scene, cameras(1), [Style(painting(size=(96, 96)), depth)], steps=30, geometry=3, zoom=1
        )
        image = render(job.run(), cameras(1))
        heights = (image.depth / image.alpha)[0, 6:-6, 6:-6]
        return float(heights.diff(dim=1).abs().mean() / heights.diff(dim=0).abs().mean())

    assert slope_across_over_down(ridges) > 1.3 * slope_across_over_down(ridges.T)


@pytest.mark.parametrize("stroke_size", [0.25, 0.7, 1, 1.4, 4])
@pytest.mark.parametrize("long_side", [252, 1008, 4096])
def test_stroke_size_is_the_styles_height_over_the_views(stroke_size, long_side):
    level = level_for([stroke_size], GastSettings(resolution=long_side))
    assert level.style_heights[0] * level.shrink / (0.75 * long_side) == pytest.approx(stroke_size, rel=0.03)


@pytest.mark.parametrize("stroke_size", [0.25, 4])
def test_the_extreme_stroke_sizes_run(stroke_size):
    assert not torch.equal(picture(stylizer(stroke_size=stroke_size).run()), picture(stylizer().run()))


def test_keep_colors_changes_brightness_alone():
    scene = wall()
    change = stylizer(scene, keep_colors=True, split_budget=0).run().base_colors - scene.base_colors
    unclamped = ((scene.base_colors - 0.5).abs() < 0.4).all(dim=1)
    assert change.abs().mean() > 0.005
    assert change[unclamped].std(dim=1).max() < 1e-6


def test_a_palette_gives_the_colours():
    result = stylizer(styles=[Style(RED)], palette=BLUE, steps=12).run()
    assert torch.allclose(Palette.of(result.base_colors).mean, Palette.of(BLUE).mean, atol=0.04)


def test_styles_blend_by_weight():
    def blended(red):
        return stylizer(styles=[Style(RED, weight=red), Style(BLUE, weight=4 - red)]).run()

    results = [blended(red) for red in (0, 1, 3, 4)]
    assert rises([redness(result) for result in results])
    assert not changed(results[-1], stylizer(styles=[Style(RED)]).run())


@pytest.mark.parametrize("preset", ["standard", "paper"])
@pytest.mark.parametrize(
    ("region", "inside", "outside"),
    [
        (LEFT, lambda p: p[:, 0] <= 0, lambda p: p[:, 0] > 0),
        (Sphere((0, 0, 0), 0.6), lambda p: p.norm(dim=1) < 0.6, lambda p: p.norm(dim=1) > 0.6),
        (Masks({1: left_mask(128, 96)}), lambda p: p[:, 0] < -0.1, lambda p: p[:, 0] > 0.1),
    ],
    ids=["box", "sphere", "mask"],
)
def test_everything_outside_a_region_is_untouched(region, inside, outside, preset):
    scene = wall(sh_degree=1)
    scene.sh[::7, 0] = 3  # out of range, so that clamping would show
    result = stylizer(scene, styles=[Style(RED, region=region)], preset=preset).run()
    kept = result[: len(scene)]
    assert not changed(scene[outside(scene.means)], kept[outside(scene.means)])
    assert (kept.means != scene.means).any(dim=1)[inside(scene.means)].float().mean() > 0.95
    assert redness(kept[inside(scene.means)]) > 0.4


def test_each_region_has_its_own_controls():
    scene = wall()
    styles = [Style(RED, region=LEFT, controls={"geometry": 0}), Style(RED, controls={"strength": 0.3})]
    result, left = stylizer(scene, styles=styles).run()[: len(scene)], scene.means[:, 0] <= 0
    assert changed(scene[left], result[left]) == {"sh"} and "means" in changed(scene[~left], result[~left])
    assert redness(result[left]) > redness(result[~left]) + 0.2


def test_a_feather_fades_the_paint_towards_the_edge():
    scene = wall()
    scene.sh[:] = 0
    result = stylizer(scene, styles=[Style(RED, region=Sphere((0, 0, 0), 0.9))], feather=0.8, steps=0).run()
    rings = (scene.means.norm(dim=1) / 0.225).long()
    reds = [redness(result[rings == ring]) for ring in (4, 3, 2, 1, 0)]
    assert reds[0] == 0 and rises(reds)


def test_a_small_region_gets_close_ups_of_its_own():
    scene, row, zooms = wall(side=90), 70 * 90 + 70, []

    def spy(seen):
        spot = seen.splats.means[row].detach()
        x, y, z = seen.camera.Ks[0] @ (
            seen.camera.viewmats[0, :3, :3] @ spot + seen.camera.viewmats[0, :3, 3]
        )
        if (torch.stack([x, y]) / z / torch.tensor(seen.camera.sizes[0]) - 0.5).abs().max() < 0.3:
            zooms.append(float(seen.camera.Ks[0, 0, 0]) / 64)
        return seen.alpha.sum() * 0

    styles = [Style(RED, region=Sphere(tuple(scene.means[row].tolist()), 0.06)), Style(BLUE)]
    stylizer(scene, styles=styles, steps=60, split_budget=0, terms={"spy": spy}).run()
    assert sum(zoom > 3.9 for zoom in zooms) >= 3  # nearer than any close-up of the rest


def test_a_mask_leaves_what_is_hidden_behind_it():
    front, back = wall(), wall(half_width=0.5)
    back.means[:, 2] += 1
    front.opacity_logits.fill_(9)
    front.log_scales.add_(1)
    styles = [Style(RED, region=Masks({1: torch.ones(48, 64)}))]
    result = stylizer(Splats.concatenate([front, back]), styles=styles, split_budget=0).run()
    assert not changed(back, result[len(front) :])


@pytest.mark.parametrize("second", [RIGHT, None])
def test_a_style_to_a_region(second):
    result = stylizer(styles=[Style(BLUE, region=second), Style(RED, region=LEFT)], steps=8).run()
    assert redness(result[result.means[:, 0] < -0.1]) > 0.4
    assert redness(result[result.means[:, 0] > 0.1]) < -0.4


def test_more_regions_than_a_render_has_channels():
    edges = (-2, -0.5, 0, 0.5, 2)
    boxes = [Box((low, -2, -2), (high, 2, 2)) for low, high in pairwise(edges)]
    result = stylizer(styles=[Style((RED, BLUE)[i % 2], region=box) for i, box in enumerate(boxes)]).run()
    signs = [redness(result[(result.means[:, 0] - x).abs() < 0.15]) > 0 for x in (-0.75, -0.25, 0.25, 0.75)]
    assert signs == [True, False, True, False]


@pytest.mark.parametrize(
    "ablation",
    [{name: False} for name in ("color_features", "depth_features", "edge_features", "negative")]
    + [{"joint_cosine": True}, {"depth_features": False, "edge_features": False}],
    ids=str,
)
def test_each_ablation_drops_part_of_the_matching_loss(ablation):
    def matching(**changes):
        job = stylizer(preset="paper", **changes)
        job.step()
        return job.facts()["last_losses"]["gcfm"]

    assert 0 < matching(**ablation) < matching() - 0.5


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (
            [Sphere((9, 9, 9), 1)],
            r"No Gaussian is in the sphere of radius 1 around \(9, 9, 9\)\. The scene reaches",
        ),
        ([Masks({0: torch.zeros(48, 64)})], "Masks are white"),
        ([Masks({0: torch.ones(64, 64)})], "is 64x64, but the view is 64x48"),
        ([Masks({3: torch.ones(48, 64)})], "mask for view 3"),
        ([Box((-9, -9, -9), (9, 9, 9)), None], "nothing is left"),
        ([LEFT, Sphere((-0.5, 0, 0), 0.2)], "no earlier region"),
    ],
)
def test_bad_regions_are_named(regions, message):
    with pytest.raises(GsstError, match=message):
        stylizer(styles=[Style(RED, region=region) for region in regions])


def test_a_region_that_no_camera_sees_is_named():
    behind = wall()
    behind.means[:, 2] -= 9
    with pytest.raises(GsstError, match="No camera sees the sphere"):
        stylizer(Splats.concatenate([wall(), behind]), styles=[Style(RED, region=Sphere((0, 0, -9), 2))])
