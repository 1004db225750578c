import pytest
import torch

import gsst
from gsst.io.capture import load_capture
from gsst.io.images import save_png
from gsst.jobs.viewpoints import resolve_views
from gsst.reconstruct.growth import choose_rows, split_apart
from gsst.reconstruct.photos import PhotoStore
from gsst.reconstruct.scores import score
from gsst.reconstruct.triangulate import triangulate
from gsst.scene.render import render
from gsst.scene.rotations import quats_to_matrices
from gsst.scene.settings import ViewpointSettings
from python_tests.reconstruct.captures import arc, speckled_wall, write_capture


def fit(folder, **settings):
    return gsst.reconstruct_capture(folder, device="cpu", **{"steps": 200, "holdout": 4, **settings})


def psnr(result):
    return result.record["holdout"]["psnr"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return fit(write_capture(tmp_path_factory.mktemp("capture")), gaussians=1500)


def test_held_out_photos_are_reproduced_within_the_budget(plain):
    between = plain.record["holdout"]["views"][1]  # the other two see beyond the trained photos
    assert between["psnr"] > 26 and between["ssim"] > 0.94
    assert [view["name"] for view in plain.record["holdout"]["views"]] == ["00.png", "04.png", "08.png"]
    assert plain.record["reconstruct"]["starting_gaussians"] <= 500 < len(plain.splats) <= 1500
    assert plain.splats.sh[:, 9:].abs().max() > 0


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_units_do_not_matter(tmp_path, plain, scale):
    assert psnr(fit(write_capture(tmp_path, scale=scale), gaussians=1500)) == pytest.approx(
        psnr(plain), abs=1
    )


def test_georeferenced_poses_fit_as_well_and_their_offset_is_kept(tmp_path, plain):
    utm = (500000.25, 4700000.5, 300)
    capture = write_capture(tmp_path / "capture", offset=utm)
    result = fit(capture, output=tmp_path / "a.ply", gaussians=1500)
    assert psnr(result) == pytest.approx(psnr(plain), abs=0.3)
    offset = result.record["offset"]
    assert plain.record["offset"] is None and gsst.load(tmp_path / "a.ply").world.offset == tuple(offset)
    expected = plain.cameras.centers.double() + torch.tensor(utm, dtype=torch.float64)
    found = result.cameras.centers.double() + torch.tensor(offset, dtype=torch.float64)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)

    # The capture's own poses show the result, even from a format that has no place for the offset.
    gsst.save(result.splats, tmp_path / "b.spz")
    for scene in ("a.ply", "b.spz"):
        views = resolve_views(gsst.load(tmp_path / scene), capture, tmp_path / scene, ViewpointSettings())
        torch.testing.assert_close(views.cameras.centers[1], result.cameras.centers[0])
    views = resolve_views(result.splats, None, tmp_path / "a.ply", ViewpointSettings())
    torch.testing.assert_close(views.cameras.centers, result.cameras.centers)


def test_georeferenced_photos_from_one_spot_are_still_refused(tmp_path):
    with pytest.raises(gsst.GsstError, match="one spot"):
        fit(write_capture(tmp_path, cameras=arc()[[4] * 6], offset=(500000, 4700000, 300)))


def test_what_masks_hide_stays_out_of_the_splat_and_its_scores(tmp_path):
    scene, post = speckled_wall(), speckled_wall(0.3, 12)
    post.means[:, 2] = -1.5
    post.sh[:] = torch.tensor([1.8, -1.8, 1.8])
    write_capture(tmp_path, gsst.Splats.concatenate([scene, post]))  # Its points include the post's.
    for view in range(9):
        save_png((render(post, arc()[view]).alpha[0] < 0.01).float(), tmp_path / f"masks/{view:02}.png.png")

    def magenta(result):
        return (
            (render(result.splats, arc()[4]).color[0] - torch.tensor([1, 0, 1])).abs().amax(2).lt(0.1).sum()
        )

    masked, unmasked = (fit(tmp_path, steps=150, masks=masks) for masks in (True, False))
    assert magenta(masked) < 5 and magenta(unmasked) > 100
    assert masked.record["holdout"]["views"][1]["psnr"] > 24 and masked.record["masks"] == 9


def test_masked_pixels_count_for_nothing_in_a_score(tmp_path):
    write_capture(tmp_path)
    left = (torch.arange(64) < 20).expand(48, 64)
    save_png(torch.where(left, 0.2, 1.0), tmp_path / "images/00.png")
    save_png(left.float(), tmp_path / "masks/00.png")
    photos = PhotoStore(load_capture(tmp_path), 64, 0)
    assert score(speckled_wall()[:0], photos, [0], 0.1)["psnr"] == pytest.approx(13.979, abs=1e-3)


def test_no_points_and_an_off_centre_principal_point(tmp_path):
    result = fit(write_capture(tmp_path, cameras=arc(shift=(9, -6)), points=False), sh_degree=0)
    assert result.record["holdout"]["views"][1]["psnr"] > 26 and result.splats.sh_degree == 0


def test_clear_pixels_stay_empty_whatever_colour_they_hide(tmp_path):
    scene = speckled_wall(1.0, 14)
    result = fit(write_capture(tmp_path, scene, alpha=True))
    expected, found = (render(splats, arc()[4]).alpha for splats in (scene, result.splats))
    assert (expected - found).abs().mean() < 0.02 and psnr(result) > 28


def test_a_bare_wall_is_not_fitted_with_huge_gaussians(tmp_path):
    bare = speckled_wall()
    bare.sh.zero_()
    result = fit(write_capture(tmp_path, bare))
    distances = torch.cdist(result.splats.means, result.cameras.centers).amin(1)
    assert (result.splats.log_scales.amax(1).exp() / distances).max() < 0.11


def test_held_out_photos_are_not_trained_on(tmp_path):
    first = fit(write_capture(tmp_path, points=False), steps=12)
    save_png(torch.zeros(48, 64, 3), tmp_path / "images/04.png")
    second = fit(tmp_path, steps=12)
    assert (
        first.splats.sh.equal(second.splats.sh)
        and second.record["holdout"]["ssim"] < first.record["holdout"]["ssim"]
    )


def test_psnr_has_its_known_value(tmp_path):
    write_capture(tmp_path)
    save_png(torch.full((48, 64, 3), 0.2), tmp_path / "images/00.png")
    photos = PhotoStore(load_capture(tmp_path), 64, 0)
    assert score(speckled_wall()[:0], photos, [0], 0.1)["psnr"] == pytest.approx(13.979, abs=1e-3)


def test_triangulated_points_lie_on_the_surface(tmp_path):
    capture = load_capture(write_capture(tmp_path, cameras=arc(5, (200, 150)), points=False))
    x, y, z = triangulate(capture, range(5))[0].T
    assert len(x) > 100
    assert (z - 0.4 * (3 * x).sin() * (2 * y).cos()).abs().quantile(0.9) < 0.3


def test_growth_drops_the_faint_and_splits_the_worst():
    opacities, scores = torch.tensor([0.5, 0.001, 0.5, 0.5, 0.5]), torch.tensor([1.0, 9, 5, 2, 3])
    for wanted, rows, halves in [(2, [0, 2, 3, 4], 0), (5, [0, 3, 4, 2, 2], 2), (99, [0, 3, 2, 4, 2, 4], 4)]:
        found = choose_rows(opacities, scores, wanted)
        assert (found[0].tolist(), found[1]) == (rows, halves)
    assert len(choose_rows(opacities * 0, scores * 0, 9)[0]) == 5


def test_halves_part_along_the_longest_axis():
    parents = speckled_wall()[:20]
    parents.log_scales[:, 1] += 2
    halves = split_apart(parents[torch.arange(40) % 20])
    torch.testing.assert_close((halves.means[:20] + halves.means[20:]) / 2, parents.means)
    along = torch.nn.functional.normalize(halves.means[20:] - halves.means[:20], dim=1)
    torch.testing.assert_close(along, quats_to_matrices(parents.quats)[..., 1])


@pytest.mark.parametrize(("name", "least"), [("fern", 23), ("fox", 21)])
def test_real_captures(shared, name, least):
    assert psnr(fit(shared / "data/scenes" / name, resolution=126, holdout=8)) > least
