import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from gsst.io.capture import load_capture
from gsst.io.images import load_image, load_photo_mask
from gsst.reconstruct.photos import PhotoStore
from python_tests.io.samples import write_colmap

# Four quarters of different colours, as the sensor saw them.
SENSOR = (
    np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [200, 200, 200]]]).repeat(32, 0).repeat(48, 1)
)


def write_photo(path, orientation):
    """Returns the upright pixels. Like a phone's file, it holds the sensor's, a turn, and the EXIF tag."""
    pillow_heif.register_heif_opener()
    image = Image.fromarray(SENSOR)
    image.getexif()[0x0112] = orientation
    path.parent.mkdir(exist_ok=True)
    image.save(path, exif=image.getexif().tobytes(), quality=95)
    return np.array(ImageOps.exif_transpose(image))


def assert_shows(found, expected):
    assert found.shape == expected.shape and np.abs(np.asarray(found, float) - expected).mean() < 4


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_style_stands_upright(tmp_path, orientation):
    upright = write_photo(tmp_path / "style.heic", orientation)
    assert_shows(255 * load_image(tmp_path / "style.heic").numpy(), upright)


@pytest.mark.parametrize("extension", ["HEIC", "jpg"])
@pytest.mark.parametrize("posed_upright", [False, True])
def test_the_cameras_shapes_tell_whether_the_poses_are_of_upright_photos(tmp_path, extension, posed_upright):
    uprights = [write_photo(tmp_path / f"images/{turn}.{extension}", turn) for turn in (1, 3, 6, 8)]
    expected = uprights if posed_upright else [SENSOR] * 4
    cameras = [(view, 0, "", *pixels.shape[1::-1], (50, 30, 30)) for view, pixels in enumerate(expected)]
    views = [(f"{turn}.jpg", view, (1, 0, 0, 0, view, 0, 0)) for view, turn in enumerate((1, 3, 6, 8))]
    write_colmap(tmp_path / "sparse/0", cameras, views)
    photos = PhotoStore(load_capture(tmp_path), 96, 0)
    for view, pixels in enumerate(expected):
        assert_shows(photos[view].numpy(), pixels)


@pytest.mark.parametrize("drawn_upright", [False, True])
def test_a_mask_stands_upright_with_its_photo(tmp_path, drawn_upright):
    upright = write_photo(tmp_path / "a.heic", 6)
    Image.fromarray((upright if drawn_upright else SENSOR).min(axis=2)).save(tmp_path / "mask.png")
    assert (
        load_photo_mask(tmp_path / "mask.png", tmp_path / "a.heic") == 255 * (upright.min(axis=2) > 99)
    ).all()


def test_the_codec_is_loaded_when_a_file_needs_it_and_no_sooner(tmp_path):
    for name in ("a.jpg", "a.heic"):
        write_photo(tmp_path / name, 1)
    program = """
import sys
from gsst.io.images import photo_size
print([(photo_size(name, upright=True), "pillow_heif" in sys.modules) for name in sys.argv[1:]])
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "a.jpg", tmp_path / "a.heic"]
    )
    assert printed.strip() == b"[((96, 64), False), ((96, 64), True)]"
