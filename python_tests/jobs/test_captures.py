import gzip
import json
import signal
from functools import partial
from importlib.util import find_spec

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import ExifTags, Image

import gsst
from gsst.io.images import save_png
from gsst.io.images.video import sharp_frames
from gsst.pictures.video import write_video
from gsst.reconstruct.captures import open_capture
from gsst.reconstruct.settings import ReconstructSettings
from gsst.reconstruct.trainer import Reconstructor
from gsst.run.digest import digest
from gsst.scene.paths import look_at
from gsst.viewer.frames import write_tour
from gsst.viewer.settings import RenderSettings
from python_tests.jobs.running import before_step, files_in, status_of, stylize
from python_tests.reconstruct.captures import arc, speckled_wall, write_capture, write_photos


def reconstruct(*more, capture="shots", output="out/a.ply"):
    return status_of("reconstruct", capture, f"--output={output}", "--steps=40", "--device=cpu", *more)


@pytest.fixture
def shots(here):
    return write_capture(here / "shots")


def test_the_command_reports_scores_and_changes_nothing_in_the_capture(here, shots, capsys):
    (shots / "images/05.png").unlink()
    files = files_in(shots)
    assert reconstruct("--holdout=8") == 0
    messages, record = capsys.readouterr().err, json.loads((here / "out/a.json").read_text())
    assert "skipping 1 of 9" in messages and f"PSNR {record['holdout']['psnr']:.2f} dB" in messages
    assert len(gsst.load("out/a.ply")) == record["gaussians"]
    assert set(files_in(here / "out")) == {"a.ply", "a.png", "a.json", "a.cameras.json"}
    assert files_in(shots) == files


@pytest.mark.parametrize("step", [14, 19, 33])
def test_resuming_ends_like_an_unbroken_run(here, shots, monkeypatch, step):
    assert reconstruct(output="whole/a.ply") == 0
    before_step(monkeypatch, Reconstructor, step, lambda _: signal.raise_signal(signal.SIGTERM))
    assert reconstruct() == 143
    assert reconstruct("--resume", "--cache-megabytes=0") == 0
    assert (here / "out/a.ply").read_bytes() == (here / "whole/a.ply").read_bytes()


def test_a_checkpoint_of_other_photos_is_refused(shots, monkeypatch, capsys):
    before_step(monkeypatch, Reconstructor, 2, lambda _: signal.raise_signal(signal.SIGINT))
    assert reconstruct() == 130
    save_png(torch.zeros(48, 64, 3), shots / "images/03.png")
    assert reconstruct("--resume") == 1
    assert "the capture changed" in capsys.readouterr().err


def test_a_scene_that_is_not_finite_reaches_no_file(here, shots, monkeypatch, capsys):
    before_step(monkeypatch, Reconstructor, 35, lambda job: job.state_dict()["sh"].data.fill_(torch.nan))
    assert reconstruct() == 1
    assert "finite" in capsys.readouterr().err and files_in(here / "out") == {}


def test_a_plain_capture_keeps_the_fingerprint_that_its_checkpoints_hold(shots):
    posed = open_capture(shots, None, ReconstructSettings(), shots.parent)
    cameras = {name: getattr(posed.capture.cameras, name) for name in ("viewmats", "Ks", "sizes", "names")}
    lenses = [{"model": "PINHOLE", "distortion": []}] * 9
    table = torch.tensor(np.loadtxt(shots / "sparse/0/points3D.txt")).float()
    photos = sorted(shots.glob("images/*"))
    assert posed.fingerprint == digest([photos, cameras, lenses, table[:, 1:4], table[:, 4:7] / 255])


def test_compatible_reaches_the_output(here, shots):
    assert reconstruct("--compatible", "--sh-degree=1", "--steps=2", output="out/a.spz") == 0
    assert gzip.decompress((here / "out/a.spz").read_bytes())[4:13:8] == bytes([2, 3])  # version, degree


def test_a_fit_that_memory_cannot_hold_is_refused(shots, monkeypatch, capsys):
    """Half a million Gaussians of degree 3 were measured at 1.2 GB."""
    for total, status in ((1.0e9, 1), (1.3e9, 0)):
        monkeypatch.setattr("gsst.run.memory.total_memory", lambda total=total: total)
        assert reconstruct("--gaussians=500000", "--steps=1") == status
    assert "Lower --gaussians (now 500000)" in capsys.readouterr().err


def test_poses_may_lie_elsewhere(here, shots):
    (shots / "sparse/0").rename(here / "model")
    assert reconstruct("--cameras=model") == 0


def test_a_capture_is_reconstructed_once_for_many_styles(command, here, shots, monkeypatch, capsys):
    def run(**changes):
        return stylize(
            command("--force", **{"scene": "shots", "reconstruct_steps": 20, "steps": 1, **changes})
        )

    before_step(monkeypatch, Reconstructor, 5, lambda _: signal.raise_signal(signal.SIGINT))
    assert run() == 130 and not (here / "out/a.ply").exists()
    assert run() == 0
    assert "Resuming at step 6 of 20" in capsys.readouterr().err
    assert run(style="blue.png", output="out/b.ply") == 0
    assert "Reconstructing" not in capsys.readouterr().err
    assert len(list(here.glob("out/shots-unstylized-*.ply"))) == 1

    save_png(torch.zeros(48, 64, 3), shots / "images/03.png")
    assert run() == 0
    assert len(list(here.glob("out/shots-unstylized-*.ply"))) == 2


@pytest.mark.parametrize("mistake", [{"style": "missing.png"}, {"strength": 9}, {"vgg": "missing"}])
def test_a_mistake_in_the_style_is_found_before_reconstructing(command, here, shots, mistake):
    assert stylize(command(scene="shots", reconstruct_steps=1, **mistake)) == 1
    assert files_in(here / "out") == {}


def test_bad_captures_are_named(here, shots, capsys):
    write_capture(here / "two", cameras=arc(2))
    write_capture(here / "lens", lens=("FOV", [0.9]))
    write_capture(here / "spot", cameras=arc()[[4] * 4])
    save_png(torch.zeros(40, 40, 3), write_capture(here / "cropped") / "images/02.png")
    damaged = write_capture(here / "damaged") / "images/02.png"
    damaged.write_bytes(damaged.read_bytes()[:500])
    write_photos(here / "pair", speckled_wall(), arc(2))
    (here / "cut.mp4").write_bytes(b"\0" * 99)
    files = files_in(here)
    for arguments, cause in [
        ({"capture": "two"}, "at least 3 photos, and two has 2"),
        ({"capture": "pair"}, "at least 3 photos, and pair has 2"),
        ({"capture": "lens"}, "lens model FOV"),
        ({"capture": "spot"}, "from one spot"),
        ({"capture": "cropped"}, "40 x 40 pixels but its camera is 64 x 48"),
        ({"capture": "damaged"}, "02.png"),
        ({"capture": "missing"}, "does not exist"),
        ({"capture": "red.png"}, "not a capture"),
        ({"output": "shots/a.ply"}, "never changed"),
    ]:
        assert reconstruct(**arguments) == 1
        assert cause in capsys.readouterr().err.splitlines()[-1]
        assert files_in(here) == files


class TestWithoutPoses:
    @pytest.fixture(autouse=True)
    def unposed(self, here):
        if find_spec("pycolmap") is None:  # not imported: it does not share a process with torch
            pytest.skip("needs pycolmap")
        write_photos(here / "shots", speckled_wall(), arc(6, (320, 240)))

    def test_photos_are_turned_upright_and_posed_once(self, here, capsys):
        sideways, exif = Image.open("shots/02.png").transpose(Image.Transpose.ROTATE_90), Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        sideways.save("shots/02.png", exif=exif)
        save_png(torch.zeros(240, 320, 3), here / "shots/lens cap.png")
        files = files_in(here / "shots")
        assert reconstruct("--resolution=64") == 0
        messages = capsys.readouterr().err
        assert "6 of 7 photos registered" in messages and "left out: shots/lens cap.png." in messages
        assert json.loads((here / "out/a.json").read_text())["unregistered"] == ["shots/lens cap.png"]
        assert files_in(here / "shots") == files

        cameras = gsst.load_cameras("out/a.cameras.json")
        found, expected = (torch.pdist(views.centers) for views in (cameras, arc(6)))
        assert set(cameras.sizes) == {(64, 48)}
        torch.testing.assert_close(found / found.mean(), expected / expected.mean(), atol=0.08, rtol=0)
        assert reconstruct("--resolution=32", output="out/b.ply") == 0
        assert "poses found earlier" in capsys.readouterr().err

    def test_masked_heic_photos_that_look_down_give_a_level_result(self, here):
        pillow_heif.register_heif_opener()
        angles = torch.linspace(-0.4, 0.4, 6)
        eyes = torch.stack([3.3 * angles.sin(), torch.full((6,), -2.3), -3.3 * angles.cos()], 1)
        truth = look_at(eyes, torch.zeros(3), torch.tensor([0.0, -1, 0]), 320, (320, 240))
        write_photos(here / "tipped", speckled_wall(), truth)
        for photo in list((here / "tipped").iterdir()):
            Image.open(photo).save(photo.with_suffix(".HEIC"), quality=90)
            photo.unlink()
        save_png(torch.zeros(24, 32), here / "tipped/masks/05.png")
        assert reconstruct("--resolution=64", "--steps=2", capture="tipped") == 0
        assert json.loads((here / "out/a.json").read_text())["unregistered"] == ["tipped/05.HEIC"]
        ups = gsst.load_cameras("out/a.cameras.json").viewmats[:, :3, 1]  # in each camera's own axes
        torch.testing.assert_close(ups, truth.viewmats[:5, :3, 1], atol=0.05, rtol=0)

    def test_a_video_becomes_a_stylized_splat_and_a_video(self, command, here, monkeypatch):
        pytest.importorskip("imageio_ffmpeg")
        write_video(here / "walk.mp4", map(Image.open, sorted(here.glob("shots/*"))))
        small = RenderSettings(frames=3, resolution=32)
        monkeypatch.setattr("gsst.jobs.destination.write_tour", partial(write_tour, settings=small))
        assert stylize(command(scene="walk.mp4", video="out/a.mp4", reconstruct_steps=20, steps=1)) == 0
        assert len(list(sharp_frames("out/a.mp4", 9))) == 3
        assert len(gsst.load_cameras("out/a.cameras.json")) == 6

    def test_a_failed_registration_says_what_to_try(self, here, capsys):
        for number in range(3):
            save_png(torch.full((60, 80, 3), 0.5), here / f"bare/{number}.png")
        assert reconstruct(capture="bare") == 1
        assert "only 0 of 3 photos registered. Walk around" in capsys.readouterr().err
        assert list((here / "out").iterdir()) == []
