import math
from dataclasses import replace

import pytest
import torch

from gsst.errors import GsstError
from gsst.io.capture import Capture, LensModel, load_capture
from gsst.io.images import load_photo, save_png
from gsst.reconstruct.photos import READ_AHEAD, PhotoStore
from gsst.scene.cameras import Cameras
from python_tests.reconstruct.captures import write_capture

K = torch.tensor([[150.0, 0, 108], [0, 140, 71], [0, 0, 1]])


def distort(lens, x, y):
    """COLMAP's own formulas."""
    terms, square = [*lens.distortion, *[0] * 8], x * x + y * y
    if "FISHEYE" in lens.model:
        angle = math.atan(math.sqrt(square))
        factor = (
            angle * (1 + sum(k * angle ** (2 * n + 2) for n, k in enumerate(terms[:4]))) / math.sqrt(square)
        )
        return factor * x, factor * y
    k1, k2, p1, p2, k3, k4, k5, k6, eighth = *terms[:8], 0
    if lens.model == "BROWN4":
        k1, k2, k3, eighth, p1, p2, k4 = *terms[:6], 0
    factor = (1 + k1 * square + k2 * square**2 + k3 * square**3 + eighth * square**4) / (
        1 + k4 * square + k5 * square**2 + k6 * square**3
    )
    return factor * x + 2 * p1 * x * y + p2 * (square + 2 * x * x), factor * y + 2 * p2 * x * y + p1 * (
        square + 2 * y * y
    )


def pixel_centers(width, height):
    return torch.dstack(torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy"))


def photos_through(lens, image, path, long_side=100):
    save_png(image, path)
    cameras = Cameras(torch.eye(4)[None], K[None], ((200, 150),))
    return PhotoStore(Capture(cameras, (path,), (lens,), None, None, path), long_side, 0)


@pytest.mark.parametrize(
    "lens",
    [
        LensModel(),
        LensModel("SIMPLE_RADIAL", (0.2,)),
        LensModel("RADIAL", (-0.2, 0.05)),
        LensModel("OPENCV", (0.11, -0.22, 0.01, -0.02)),
        LensModel("FULL_OPENCV", (0.3, 0.1, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)),
        LensModel("BROWN4", (-0.1, 0.1, -0.3, 0.6, 0.01, -0.02)),
        LensModel("SIMPLE_FISHEYE"),
        LensModel("OPENCV_FISHEYE", (0.1, -0.05, 0.02, 0.01)),
    ],
    ids=lambda lens: lens.model,
)
def test_a_point_lands_where_the_pinhole_camera_puts_it(tmp_path, lens):
    for ray in [(-0.5, -0.3), (0.4, 0.35)]:
        at = (K @ torch.tensor([*distort(lens, *ray), 1]))[:2]
        spot = torch.exp(-(pixel_centers(200, 150) - at).square().sum(2) / 8)
        photos = photos_through(lens, spot, tmp_path / "spot.png")
        weights = photos[0][..., :1].float()
        found = (weights * pixel_centers(100, 75)).sum((0, 1)) / weights.sum()
        assert found.tolist() == pytest.approx(
            (photos.cameras.Ks[0] @ torch.tensor([*ray, 1]))[:2].tolist(), abs=0.08
        )


def test_the_pinhole_photo_is_cropped_just_enough_to_be_filled(tmp_path):
    lens = LensModel("SIMPLE_RADIAL", (0.2,))
    inverse = photos_through(lens, torch.ones(150, 200), tmp_path / "a.png", 200).cameras.Ks[0].inverse()
    corners = torch.tensor([[0.0, 0, 1], [200, 0, 1], [0, 150, 1], [200, 150, 1]]) @ inverse.T
    taken_from = torch.tensor([[*distort(lens, x, y), 1] for x, y, _ in corners.tolist()]) @ K.T
    margin = torch.cat([taken_from[:, :2], torch.tensor([200, 150]) - taken_from[:, :2]]).min()
    assert -0.01 < margin < 0.5


def test_an_unsupported_lens_is_named_with_a_way_out(tmp_path):
    with pytest.raises(GsstError, match=r"FOV.*image_undistorter"):
        photos_through(LensModel("FOV", (0.9,)), torch.ones(150, 200), tmp_path / "a.png")


def test_photos_are_not_enlarged(tmp_path):
    assert photos_through(LensModel(), torch.ones(150, 200), tmp_path / "a.png", 999)[0].shape == (
        150,
        200,
        3,
    )


def test_a_thousand_photos_are_read_on_demand_and_only_a_cache_is_kept(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(
        "gsst.reconstruct.photos.load_photo",
        lambda path, **how: reads.append(path) or load_photo(path, **how),
    )
    one = load_capture(write_capture(tmp_path))
    many = replace(
        one, cameras=one.cameras[[0] * 1000], photos=one.photos[:1] * 1000, lenses=one.lenses[:1] * 1000
    )
    photos = PhotoStore(many, 64, cache_bytes=10 * 64 * 48 * 3)
    assert reads == []
    for _ in range(2):
        for view in range(30):
            photos.read_ahead(range(view, 30))
            assert photos[view].dtype == torch.uint8
            assert len(photos._coming) <= READ_AHEAD
    assert len(reads) == 30 + 20
