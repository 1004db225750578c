import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from gsst.errors import GsstError
from gsst.pictures import video
from gsst.pictures.depth import color_depth
from gsst.pictures.sheets import before_after_sheet, contact_sheet, views_sheet
from gsst.scene.render import Rendering
from python_tests.scene.made_scenes import ball, ring

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def flat(color, size=(60, 40)):
    return Image.new("RGB", size, color)


def read_video(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1].astype(int))
    return frames, capture.get(cv2.CAP_PROP_FPS)


def test_a_sheet_fills_rows_and_fits_pictures_of_any_shape():
    blue = torch.tensor([-1.0, 0, 2]).expand(40, 60, 3)
    sheet = contact_sheet([flat(RED), flat(GREEN, (1, 30)), blue], columns=2)
    assert sheet.size == (124, 84)
    assert [sheet.getpixel(at) for at in ((30, 20), (93, 20), (30, 64))] == [RED, GREEN, BLUE]


def test_a_label_marks_only_its_corner_and_not_the_picture_given():
    picture = flat(RED, (200, 100))
    sheet = np.asarray(contact_sheet([picture], ["名前\n<b>\udcff"]))
    assert (sheet[:20] != RED).any() and (sheet[25:] == RED).all()
    assert picture.getcolors() == [(20000, RED)]


def test_depth_is_bright_where_near_and_ignores_coverage():
    alpha = torch.tensor([[[1.0, 1, 1, 0.5, 0]]])
    rendering = Rendering(torch.zeros(1, 1, 5, 3), alpha * torch.tensor([2.0, 3, 6, 3, 0]), alpha)
    near, middle, far, faint, empty = color_depth(rendering, (2, 6))[0, 0]
    assert near.sum() > middle.sum() > far.sum() > empty.sum() == 0
    torch.testing.assert_close(faint, middle / 2)


def test_depth_of_an_empty_view_is_black():
    nothing = torch.zeros(1, 4, 4)
    assert not color_depth(Rendering(torch.zeros(1, 4, 4, 3), nothing, nothing)).any()


def test_before_and_after_go_where_their_labels_say():
    before, after = ball((0.0, 0, 0.8), 1.0, 500, (1.0, 0, 0)), ball((0.0, 0, 0.8), 1.3, 600, (0.0, 0, 1))
    sheet = np.asarray(before_after_sheet(before, after, ring(size=(96, 72)), [flat(GREEN)])).astype(int)
    assert sheet.shape == (148, 496, 3)
    # Beside the middle, where both depths would have the nearest colour.
    first, second, first_depth, second_depth = sheet[112, 160::100]
    assert sheet[74, 48].argmax() == 1 and (first.argmax(), second.argmax()) == (0, 2)
    assert second_depth.sum() > first_depth.sum()  # the larger ball is nearer


def test_a_sheet_of_views_stays_small_for_many_cameras():
    sheet = views_sheet(ball((0.0, 0, 0.8), 1.0, 100), ring(1000), most=6, long_side=32)
    assert sheet.width * sheet.height < 2 * 6 * 36 * 28


class TestVideo:
    @pytest.fixture(autouse=True)
    def needs_ffmpeg(self):
        pytest.importorskip("imageio_ffmpeg")

    def test_frames_come_back_in_order_from_an_odd_size_and_an_odd_name(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        path = tmp_path.relative_to(tmp_path) / "-i a:b %d" / "pipe:1.mp4"
        path.parent.mkdir()
        video.write_video(path, (flat(color, (61, 41)) for color in (RED, GREEN, BLUE)), fps=12)
        frames, fps = read_video(path.resolve())
        assert fps == 12 and frames[0].shape == (42, 62, 3)
        assert [frame[20, 30].argmax() for frame in frames] == [0, 1, 2]

    def test_a_failure_midway_keeps_the_earlier_file(self, tmp_path):
        path = tmp_path / "tour.mp4"
        path.write_bytes(b"earlier")
        with pytest.raises(GsstError, match="one size"):
            video.write_video(path, [flat(RED), flat(RED, (8, 8))])
        assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]

    def test_an_encoder_that_fails_is_reported(self, tmp_path, monkeypatch):
        (encoder := tmp_path / "encoder").write_text("#!/bin/sh\necho No space left >&2\nexit 1\n")
        encoder.chmod(0o755)
        monkeypatch.setattr(video, "find_ffmpeg", lambda: str(encoder))
        with pytest.raises(GsstError, match=r"(?s)Cannot write.*No space left"):
            video.write_video(tmp_path / "tour.mp4", [flat(RED, (640, 480))] * 200)
        assert not (tmp_path / "tour.mp4").exists()
