import subprocess

import cv2
import numpy as np
import pytest

from gsst.errors import GsstError
from gsst.io.images.video import is_video, sharp_frames


def write_video(path, count=40, sharp=(), codec="MJPG"):
    """Blurred noise, but for the `sharp` frames. The top left corner is red."""
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)
    noise[:16, :16] = (0, 0, 255)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (64, 48))
    for number in range(count):
        writer.write(noise if number in sharp else cv2.blur(noise, (5, 5)))
    writer.release()
    return path


def ffmpeg(*arguments, **options):
    program = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()
    subprocess.run([program, "-loglevel", "error", *map(str, arguments)], check=True, **options)


def numbers(path, count):
    return [frame.number for frame in sharp_frames(path, count)]


def is_red(pixel):
    return pixel[0] > 200 and pixel[1:].max() < 60


def test_takes_the_sharp_frame_of_each_stretch(tmp_path):
    frames = list(sharp_frames(write_video(tmp_path / "café 100%d.avi", sharp=(3, 16, 22, 37)), 4))
    assert [frame.number for frame in frames] == [3, 16, 22, 37]
    assert frames[0].image.shape == (48, 64, 3) and is_red(frames[0].image[5, 5])


def test_never_takes_neighbours_from_long_stretches(tmp_path):
    first, second = numbers(write_video(tmp_path / "a.avi", sharp=(19, 20)), 2)
    assert second - first >= 8


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7, 12, 13, 50])
def test_one_frame_from_each_stretch(tmp_path, count):
    chosen = numbers(write_video(tmp_path / "a.mp4", 13, codec="mp4v"), count)
    assert len(set(chosen)) == len(chosen) == min(count, 13)
    assert all(
        abs(number + 0.5 - (at + 0.5) * 13 / len(chosen)) <= 6.5 / len(chosen) + 1
        for at, number in enumerate(chosen)
    )


def test_phone_rotation_and_squeezed_pixels(tmp_path):
    plain = write_video(tmp_path / "plain.mp4", 4, codec="mp4v")
    ffmpeg("-display_rotation", "90", "-i", plain, "-c", "copy", tmp_path / "turned.mp4")
    ffmpeg("-i", plain, "-vf", "setsar=2", tmp_path / "squeezed.mp4")
    ffmpeg("-display_rotation", "90", "-i", tmp_path / "squeezed.mp4", "-c", "copy", tmp_path / "both.mp4")
    turned, squeezed, both = (
        next(sharp_frames(tmp_path / f"{name}.mp4", 1)).image for name in ("turned", "squeezed", "both")
    )
    assert turned.shape == (64, 48, 3) and is_red(turned[-5, 5])
    assert squeezed.shape == (48, 128, 3) and both.shape == (128, 48, 3)


def test_recording_without_a_frame_count(tmp_path):
    with (tmp_path / "live.mkv").open("wb") as pipe:
        source = write_video(tmp_path / "a.avi", sharp=(10, 30))
        ffmpeg("-i", source, "-c", "copy", "-f", "matroska", "-live", "1", "pipe:1", stdout=pipe)
    assert numbers(tmp_path / "live.mkv", 2) == [10, 30]


def test_video_cut_short_is_said(tmp_path, caplog):
    path = write_video(tmp_path / "a.avi")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert len(numbers(path, 4)) == 4
    assert "cut short" in caplog.text


def test_cut_download_is_refused(tmp_path):
    path = tmp_path / "web.mp4"
    ffmpeg("-i", write_video(tmp_path / "a.mp4", codec="mp4v"), "-c", "copy", "-movflags", "faststart", path)
    assert len(numbers(path, 4)) == 4
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(GsstError, match="cut short"):
        numbers(path, 4)


def test_bad_files(tmp_path):
    whole = write_video(tmp_path / "a.mp4", codec="mp4v").read_bytes()
    for content in (b"", b"not a video", whole[: len(whole) // 2]):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(GsstError, match=r"Cannot read the video .*a\.mp4"):
            numbers(tmp_path / "a.mp4", 3)
    with pytest.raises(GsstError, match="no video at"):
        numbers(tmp_path / "absent.mp4", 3)
    assert is_video("A.MOV") and not is_video("a.jpg")
