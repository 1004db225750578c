import json
import subprocess
import sys

import pytest
import torch
from PIL import Image

import gsst
from gsst.cli.main import main
from python_tests.io.test_video import write_video
from python_tests.stylos.tiny import picture, write_photos


@pytest.fixture
def run(tmp_path, tiny_checkpoint, capsys):
    """Runs the command, and gives its exit code and what it said."""
    write_photos(tmp_path / "photos")
    for seed, name in enumerate(("red", "blue")):
        Image.fromarray(picture(10 + seed, 50, 70).numpy()).save(tmp_path / f"{name}.png")

    def run(*flags, scene="photos", checkpoint=tiny_checkpoint):
        paths = {"scene": scene, "style": "red.png", "output": "out/a.ply", "checkpoint": checkpoint}
        given = [f"--{name}={tmp_path / path}" for name, path in paths.items()]
        with pytest.raises(SystemExit) as stop:
            main(["stylize", "--method=stylos", "--resolution=42", "--device=cpu", *given, *map(str, flags)])
        return stop.value.code or 0, " ".join(capsys.readouterr().err.split())

    return run


def test_photos_to_files_and_python_agrees(run, tmp_path, tiny_checkpoint):
    blend = ["--style", tmp_path / "blue.png", "--style-weight", 1, "--style-weight", 3, "--strength", 0.5]
    assert run(*blend, "--keep-aspect")[0] == 0
    out = tmp_path / "out"
    assert sorted(path.name for path in out.iterdir()) == ["a.cameras.json", "a.json", "a.ply", "a.png"]
    record, cameras = json.loads((out / "a.json").read_text()), gsst.load_cameras(out / "a.cameras.json")
    assert record["method"] == "stylos" and [style["weight"] for style in record["styles"]] == [1, 3]
    assert cameras.sizes == ((42, 28),) * 3

    photos = gsst.stylos.load_photos(tmp_path / "photos", 42, keep_aspect=True)
    scene = gsst.stylos.encode_scene(gsst.stylos.load_model(tiny_checkpoint, "cpu"), photos)
    expected = scene.stylize([tmp_path / "red.png", tmp_path / "blue.png"], [1, 3], strength=0.5)
    torch.testing.assert_close(gsst.load(out / "a.ply").tensors(), expected.tensors())
    torch.testing.assert_close((cameras.viewmats, cameras.Ks), (scene.cameras.viewmats, scene.cameras.Ks))

    code, said = run()
    assert code == 1 and "--force" in said


def test_a_video_and_a_single_photo(run, tmp_path, tiny_checkpoint):
    write_video(tmp_path / "walk.avi")
    assert run("--frames", 4, scene="walk.avi")[0] == 0
    assert len(gsst.load_cameras(tmp_path / "out/a.cameras.json")) == 4
    options = {"method": "stylos", "checkpoint": tiny_checkpoint, "resolution": 28, "precision": "full"}
    result = gsst.stylize_file(tmp_path / "blue.png", picture(1), tmp_path / "one.ply", **options)
    assert len(result.cameras) == 1 and len(result.splats) == len(gsst.load(tmp_path / "one.ply"))


def test_refine_changes_the_shape(run, tmp_path, real_weights):
    assert run()[0] == 0
    plain = gsst.load(tmp_path / "out/a.ply")
    assert run("--refine", "--force", "--steps", 4, "--schedule", "joint", "--style-depth", "relief")[0] == 0
    refined, record = gsst.load(tmp_path / "out/a.ply"), json.loads((tmp_path / "out/a.json").read_text())
    assert record["stylos"]["settings"]["refine"] and record["gaussians"]["before"] == len(plain)
    assert not torch.equal(refined.means[: len(plain)], plain.means)


@pytest.mark.parametrize(
    ("flags", "inputs", "message"),
    [
        ([], {"scene": "empty"}, "holds no photos"),
        ([], {"scene": "broken"}, "photo1.png"),
        ([], {"scene": "broken.mp4"}, "Cannot read the video"),
        ([], {"scene": "splat.ply"}, "For a splat, use GAST"),
        ([], {"checkpoint": "empty"}, "holds no config.json"),
        (["--steps", 0], {}, "--steps is for GAST"),
        (["--preset", "preview"], {}, "--preset is for GAST"),
        (["--refine", "--preset", "best"], {}, "Unknown preset"),
        (["--cameras", "none"], {}, "predicts its own cameras"),
        (["--region", "sphere:0,0,0,1"], {}, "paints the whole scene"),
        (["--frames", 0], {}, "frames must be"),
        (["--method", "gast"], {}, "--checkpoint needs --method stylos"),
    ],
)
def test_bad_input_leaves_no_output(run, tmp_path, flags, inputs, message):
    (tmp_path / "empty").mkdir()
    for path in (
        write_photos(tmp_path / "broken") / "photo1.png",
        tmp_path / "broken.mp4",
        tmp_path / "splat.ply",
    ):
        path.write_bytes(b"damaged")
    code, said = run(*flags, **inputs)
    assert code == 1 and message in said and "Traceback" not in said
    assert not list(tmp_path.glob("out/*"))


def test_running_out_of_memory(run, tmp_path, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr("gsst.stylos.blocks.scaled_dot_product_attention", exhaust)
    code, said = run()
    assert code == 1 and "fewer views with --frames" in said and not list(tmp_path.glob("out/*"))


def test_other_methods_do_not_pay_for_transformers():
    code = "import sys, gsst.stylos.settings; assert 'torch' not in sys.modules; "
    code += "import gsst.jobs.stylos; assert 'transformers' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
