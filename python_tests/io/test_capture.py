import json

import numpy as np
import pytest
from PIL import Image

from gsst import GsstError
from gsst.io.capture import LensModel, has_poses, load_capture
from python_tests.io.samples import write_colmap
from python_tests.io.scenes import write_ply

RADIAL = (1, 2, "SIMPLE_RADIAL", 64, 48, (50, 30, 20, 0.02))


def make_capture(folder, names, photos, size=(64, 48), binary=True, **options):
    """Camera i sits at x = -i."""
    views = [(name, 1, (1, 0, 0, 0, index, 0, 0)) for index, name in enumerate(names)]
    write_colmap(folder / "sparse/0", [RADIAL], views, [(1, 2, 3, 255, 51, 0)], binary)
    for photo in photos:
        (folder / photo).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(folder / photo, **options)
    return folder


def photo_of_camera(capture, folder):
    numbers = capture.cameras.viewmats[:, 0, 3].round().int().tolist()
    return {
        number: photo.relative_to(folder).as_posix()
        for number, photo in zip(numbers, capture.photos, strict=True)
    }


@pytest.mark.parametrize("binary", [True, False])
def test_lenses_points_and_cameras_scaled_to_the_photos(tmp_path, binary):
    capture = load_capture(make_capture(tmp_path, ["a.jpg"], ["images_4/a.jpg"], (16, 12), binary))
    assert capture.lenses == (LensModel("SIMPLE_RADIAL", (0.02,)),)
    assert capture.cameras.sizes == ((16, 12),)
    assert capture.cameras.Ks[0].tolist() == [[12.5, 0, 7.5], [0, 12.5, 5], [0, 0, 1]]
    assert capture.points.tolist() == [[1, 2, 3]]
    assert capture.colors[0].tolist() == pytest.approx([1, 0.2, 0])


@pytest.mark.parametrize(
    ("names", "photos"),
    [
        (["b.jpg", "a.jpg"], ["images/b.jpg", "images/a.jpg"]),
        (["IMG_2.JPG", "IMG_1.JPG"], ["images/img_2.png", "images/img_1.png"]),
        (["frame.002", "frame.001"], ["images/frame.002.png", "images/frame.001.png"]),
        (["left\\1.jpg", "right\\1.jpg"], ["images/left/1.png", "images/right/1.png"]),
        (["/elsewhere/b.jpg", "/elsewhere/a.jpg"], ["b.jpg", "a.jpg"]),
        (["IMG_4027.JPG", "IMG_4026.JPG"], ["images_4/image001.png", "images_4/image000.png"]),
    ],
)
def test_photos_match_by_name_then_stem_then_sorted_order(tmp_path, names, photos):
    assert photo_of_camera(load_capture(make_capture(tmp_path, names, photos)), tmp_path) == dict(
        enumerate(photos)
    )


def test_views_without_a_photo_are_skipped_and_never_given_a_strangers(tmp_path, caplog):
    make_capture(tmp_path, ["a.jpg", "b.jpg"], ["images/b.jpg", "images/c.jpg", "images/._a.jpg"])
    assert photo_of_camera(load_capture(tmp_path), tmp_path) == {1: "images/b.jpg"}
    assert "1 of 2 views" in caplog.text


@pytest.mark.parametrize(
    ("photos", "size", "cause"),
    [
        (["images/x.jpg"], (64, 48), "no photos for the 2 views"),
        (["images/x0.jpg", "images/x1.jpg"], (64, 48), "order is ambiguous"),
        (["images/9.jpg"], (48, 64), "was turned"),
        (["images/9.jpg"], (64, 40), "cropped"),
    ],
)
def test_photos_that_do_not_fit_are_refused(tmp_path, photos, size, cause):
    with pytest.raises(GsstError, match=cause):
        load_capture(make_capture(tmp_path, ["9.jpg", "10.jpg"], photos, size))


def test_posed_photos_ignore_their_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    capture = load_capture(make_capture(tmp_path, ["a.jpg"], ["images/a.jpg"], exif=exif))
    assert capture.cameras.sizes == ((64, 48),)


def test_a_thousand_views_need_only_the_photos_headers(tmp_path):
    names = [f"{index}.png" for index in range(1000)]
    make_capture(tmp_path, names, ["images/0.png"])
    header = (tmp_path / "images/0.png").read_bytes()[:45]
    for name in names:
        (tmp_path / "images" / name).write_bytes(header)
    assert [photo.name for photo in load_capture(tmp_path).photos] == names


@pytest.mark.parametrize(
    ("keys", "lens"),
    [
        ({}, LensModel()),
        ({"k1": 0.1, "p2": 0.2}, LensModel("OPENCV", (0.1, 0, 0, 0.2))),
        ({"k1": 0.1, "k3": 0.2}, LensModel("FULL_OPENCV", (0.1, 0, 0, 0, 0.2, 0, 0, 0))),
        (
            {"camera_model": "SIMPLE_RADIAL", "k1": 0.1, "k4": 0.2},
            LensModel("BROWN4", (0.1, 0, 0, 0.2, 0, 0)),
        ),
        ({"camera_model": "OPENCV_FISHEYE", "k4": 0.1}, LensModel("OPENCV_FISHEYE", (0, 0, 0, 0.1))),
    ],
)
def test_transforms_json_with_lens_and_points(tmp_path, keys, lens):
    assert not has_poses(tmp_path)
    frames = [
        {"file_path": name, "transform_matrix": np.eye(4).tolist()} for name in (".\\a.png", "gone.png")
    ]
    document = {"w": 64, "h": 48, "fl_x": 50, "frames": frames, "ply_file_path": "points.ply", **keys}
    (tmp_path / "transforms.json").write_text(json.dumps(document))
    Image.new("RGB", (64, 48)).save(tmp_path / "a.png")
    colors = {name: np.uint8([255]) for name in ("red", "green", "blue")}
    write_ply(tmp_path / "points.ply", {axis: np.float32([2]) for axis in "xyz"} | colors, text=True)
    capture = load_capture(tmp_path)
    assert has_poses(tmp_path)
    assert (capture.photos, capture.lenses) == ((tmp_path / "a.png",), (lens,))
    assert (capture.points.tolist(), capture.colors.tolist()) == ([[2, 2, 2]], [[1, 1, 1]])


def test_llff_rows_follow_the_sorted_photos(tmp_path):
    np.save(
        tmp_path / "poses_bounds.npy",
        [[0, 1, 0, -x, 48, 1, 0, 0, 0, 64, 0, 0, -1, 0, 50, 1, 9] for x in (0, 1)],
    )
    (tmp_path / "images").mkdir()
    for name in ("10.png", "9.png"):
        Image.new("RGB", (32, 24)).save(tmp_path / "images" / name)
    assert photo_of_camera(load_capture(tmp_path), tmp_path) == {0: "images/10.png", 1: "images/9.png"}


@pytest.mark.parametrize(
    ("scene", "views", "points", "model"),
    [("fern", 20, 4221, "SIMPLE_RADIAL"), ("flowerpot", 37, 17682, "OPENCV"), ("fox", 50, 0, "OPENCV")],
)
def test_real_captures(shared, scene, views, points, model):
    capture = load_capture(shared / "data/scenes" / scene)
    assert (len(capture.photos), capture.lenses[0].model) == (views, model)
    assert (0 if capture.points is None else len(capture.points)) == points


def test_a_distorted_model_takes_the_distorted_photos(tmp_path):
    make_capture(tmp_path / "distorted", ["a.jpg"], ["../images/a.jpg", "../input/a.jpg"])
    assert load_capture(tmp_path / "distorted/sparse/0").photos == (tmp_path / "input/a.jpg",)


@pytest.mark.parametrize(
    "masks",
    [
        ["masks/left/1.jpg.png", "masks/right/1.jpg.png"],
        ["masks/left/1.png", "masks/right/1.png"],
        ["masks_2/left/1.jpg", None],
    ],
)
def test_masks_match_by_whole_name_or_by_stem(tmp_path, caplog, masks):
    names = ["left/1.jpg", "right/1.jpg"]
    make_capture(tmp_path, names, [*(f"images/{name}" for name in names), *filter(None, masks)])
    assert load_capture(tmp_path).masks == tuple(mask and tmp_path / mask for mask in masks)
    assert ("1 of 2 photos have no mask" in caplog.text) == (None in masks)
    assert load_capture(tmp_path, with_masks=False).masks == ()


def test_a_frames_mask_must_exist_and_have_its_photos_shape(tmp_path):
    frames = [{"file_path": name, "transform_matrix": np.eye(4).tolist()} for name in ("b.png", "a.png")]
    frames[0]["mask_path"] = "cut\\any.png"
    (tmp_path / "transforms.json").write_text(json.dumps({"w": 64, "h": 48, "fl_x": 50, "frames": frames}))
    for frame in frames:
        Image.new("RGB", (64, 48)).save(tmp_path / frame["file_path"])
    with pytest.raises(GsstError, match=r"any\.png does not exist"):
        load_capture(tmp_path)
    (tmp_path / "cut").mkdir()
    Image.new("L", (48, 64)).save(tmp_path / "cut/any.png")
    with pytest.raises(GsstError, match="48 x 64 pixels and its photo is 64 x 48"):
        load_capture(tmp_path)
    Image.new("L", (32, 24)).save(tmp_path / "cut/any.png")
    assert load_capture(tmp_path).masks == (None, tmp_path / "cut/any.png")
