"""Runs every example of the README and the docs as it is written, on tiny inputs.

Each block starts in a new folder that has the files which examples name, and with the variables of
`variables()`. A new example that needs another name adds it here.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest
import torch

import gsst
from gsst.cli import app
from gsst.gast.settings import PRESETS
from gsst.jobs import ablate, evaluate, reconstruct, show, stylize, train
from gsst.jobs.evaluate import EvaluateSpec
from gsst.metrics.settings import EvaluationSettings
from gsst.networks import hub
from gsst.pictures.sheets import to_image
from gsst.pictures.video import write_video
from gsst.stylos.checkpoint import PUBLISHED_FOLDER, save_model
from gsst.stylos.settings import PUBLISHED
from gsst.stylos.training.settings import TrainSettings
from gsst.viewer.frames import write_tour
from gsst.viewer.settings import RenderSettings
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.jobs.running import status_of
from python_tests.reconstruct.captures import write_capture
from python_tests.stylos.tiny import tiny_model, write_photos
from python_tests.training import made

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCENES = "garden.spz garden.ply painted.ply original.ply scene.ply scene.spz room.ply fern.ply angel.sog"
SCENES += " guitar.compressed.ply fern/point_cloud.ply"
STYLES = "starry_night.jpg starry.jpg wave.jpg scream.jpg cubist.jpg painting.jpg"
STYLES += " paintings/a.jpg wikiart/a.jpg test-styles/a.jpg five-paintings/a.jpg"
CAPTURES = "DL3DV co3d/pizza co3d/donut test/pizza test/donut garden flowerpot fern"
# These install packages, run the tests themselves or serve until they are stopped. They are only looked for.
NOT_RUN = ("pip", "tensorboard", "tools/test", "tools/demo", "tools/emulate", "tools/gpu_check")
# The programs in examples/ are built and run by ops/test_libtorch.py and compat/test_example.py.
RUN_ELSEWHERE = ("examples/cpp/render.cpp", "examples/train_with_gsplat_strategy.py")

built = cache(app.build)


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())


@pytest.fixture(scope="module")
def files(tmp_path_factory, scoring_weights):
    for package in ("viser", "imageio_ffmpeg", "tensorboard"):
        pytest.importorskip(package)
    folder = tmp_path_factory.mktemp("examples")
    for name in SCENES.split():
        gsst.save(wall(2.0, side=12), folder / name)
    for name in ("cameras.json", "fern/cameras.json"):
        gsst.save_cameras(cameras(4), folder / name)
    for name in STYLES.split():
        (folder / name).parent.mkdir(exist_ok=True)
        to_image(painting()).save(folder / name)
    for name in CAPTURES.split():
        made.write_capture(folder / name, frames=3)
    write_capture(folder / "capture")
    write_photos(folder / "photos", count=2)
    write_video(folder / "walk.mp4", [to_image(painting(seed=seed)) for seed in range(3)])
    for name in ("stage1", "stage2", f"weights/{PUBLISHED}/{PUBLISHED_FOLDER}"):
        save_model(tiny_model(), folder / name)
    shutil.copytree(ROOT / "examples", folder / "examples")
    data = 'data = "DL3DV"\nstyles = "wikiart"\n'
    (folder / "stage1.toml").write_text(data + 'output = "one"')
    (folder / "stage2.toml").write_text(data + "stage = 2")
    (folder / "grid.toml").write_text('scene = "room.ply"\nstyle = "wave.jpg"\noutput = "grid"')
    return folder


def variables():
    splats, views, count = wall(2.0, side=12), cameras(4), 144
    names = {
        "gsst": gsst,
        "torch": torch,
        "splats": splats,
        "other_splats": splats,
        "cameras": views,
        "view": 0,
    }
    names |= {"original": splats, "stylized": splats, "result": gsst.Result(splats, views, {})}
    names |= {"image": painting(), "style": painting(), "low": 25, "high": 200}
    names |= {"means": splats.means, "quats": splats.quats, "scales": splats.log_scales.exp()}
    names |= {"opacities": splats.opacity_logits.sigmoid(), "colors": splats.base_colors}
    names |= {"viewmats": views.viewmats, "Ks": views.Ks, "width": 64, "height": 48}
    names |= {"many_means": torch.stack([splats.means] * 2), "start": splats.log_scales}
    names |= {"log_scales": (scales := splats.log_scales.clone().requires_grad_()), "loss": scales.sum()}
    names |= {"queries": torch.rand(5, 8), "keys": torch.rand(7, 8)}
    names |= {"maps": list(torch.rand(9, 5, 8)), "style_maps": list(torch.rand(9, 7, 8))}
    names |= {"points": splats.means, "features": torch.rand(count, 4), "logits": torch.rand(count)}
    return names | {"voxel_size": 0.5}


def variables_for(code):
    """Where two examples mean different things by one name."""
    if "voxel_style_loss" in code:
        levels = {"rendered_levels": [torch.rand(1, 2, 3, 4, 4)], "style_levels": [torch.rand(1, 3, 4, 4)]}
        return levels | {
            "points": torch.rand(1, 2, 4, 4, 3),
            "logits": torch.rand(1, 2, 4, 4),
            "level_weights": [1],
        }
    return {"image": painting()[..., 0]} if "canny(" in code else {}


def small_painting(spec):
    gast = replace(spec.gast, steps=1, resolution=32)
    stylos = spec.stylos and replace(spec.stylos, resolution=42)
    capture, viewpoints = replace(spec.capture, steps=2, resolution=32), replace(spec.viewpoints, views=1)
    return replace(
        spec, gast=gast, stylos=stylos, capture=capture, viewpoints=viewpoints, steps_follow_area=False
    )


def small_training(spec):
    run, sizes = spec.settings.run, {"steps": 1, "resolution": 42}
    second = made.RUN | {"stage": 2, "start": run.start, "features": "vgg16", "levels": 2, "clip_weight": 0.0}
    return replace(spec, settings=TrainSettings.of((made.STAGE1 if run.stage == 1 else second) | sizes))


def small_scoring(spec):
    if isinstance(spec, EvaluateSpec):
        return replace(spec, settings=EvaluationSettings(64, 1, lpips=False))
    return replace(spec, raft=None, artscore=None, lpips=False)  # Their weights are local files.


def small_ablation(spec):
    variant = next(iter(spec.losses))
    return replace(
        spec, blocks={"global": spec.blocks["global"]}, losses={variant: spec.losses[variant]}, lpips=False
    )


@pytest.fixture
def small(monkeypatch, files):
    """Shrinks each spec on its way into its job. Waits are left out, and COLMAP, which has its own tests."""

    def shrink(module, name, change):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda spec, *more: real(change(spec), *more))

    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(preset, steps=2, resolution=32))
    for name in ("run", "state_of"):
        shrink(stylize, name, small_painting)
    shrink(
        reconstruct,
        "run",
        lambda spec: replace(spec, settings=replace(spec.settings, steps=2, resolution=32)),
    )
    shrink(
        show,
        "run_render",
        lambda spec: replace(spec, settings=replace(spec.settings, frames=2, resolution=32)),
    )
    shrink(show, "run_view", lambda spec: replace(spec, server=replace(spec.server, port=0)))
    shrink(train, "run", small_training)
    shrink(evaluate, "run", small_scoring)
    shrink(ablate, "run", small_ablation)
    monkeypatch.setattr(
        "gsst.metrics.evaluator.EvaluationSettings", partial(EvaluationSettings, 64, 1, False)
    )
    monkeypatch.setattr("gsst.stylos.load_photos", partial(gsst.stylos.load_photos, resolution=42))
    monkeypatch.setattr(
        "gsst.jobs.destination.write_tour",
        partial(write_tour, settings=RenderSettings(frames=2, resolution=32)),
    )
    monkeypatch.setattr(
        "gsst.reconstruct.captures.find_poses",
        lambda _, folder, *__: shutil.copytree(files / "capture", folder),
    )
    monkeypatch.setattr("gsst.viewer.live.LiveView.wait", lambda _: None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(app, "build", built)
    monkeypatch.setattr("os.fsync", lambda _: None)
    if not os.environ.get(hub.FOLDER_VARIABLE):
        monkeypatch.setenv(hub.FOLDER_VARIABLE, str(files / "weights"))


def run_command(line, monkeypatch):
    words = shlex.split(line, comments=True)
    while words and re.match(r"[A-Z_]+=", words[0]):
        monkeypatch.setenv(*words.pop(0).split("=", 1))
    if "--no-python" in words:  # torchrun's options; test_distributed.py has several processes
        words = words[words.index("--no-python") + 1 :]
    match words:
        case ["gsst-stylize", *arguments]:
            run_command(shlex.join(["gsst", "stylize", *arguments]), monkeypatch)
        case ["gsst", *arguments]:
            if "--output" in arguments:  # which may be the input of another example
                output = Path(arguments[arguments.index("--output") + 1])
                shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            assert status_of(*arguments) == 0, line
        case ["python", "-m", "tools.nsight", tool, *arguments]:
            command = [sys.executable, "-m", "tools.nsight", tool, "--dry-run", *arguments]
            subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
            run_command(shlex.join([*arguments[arguments.index("--") + 1 :], "--force"]), monkeypatch)
        case ["python", "-m", module, *arguments]:
            check_arguments(module, arguments, monkeypatch)
        case [program, *_]:
            assert program in NOT_RUN and (not program.startswith("tools/") or (ROOT / program).is_file()), (
                line
            )


def check_arguments(module, arguments, monkeypatch):
    """Of a tool that measures for minutes on real data, and has its own tests."""
    parse = ArgumentParser.parse_args
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="accepted"):
        patch.setattr(
            ArgumentParser, "parse_args", lambda parser, *_: parse(parser, arguments) and sys.exit("accepted")
        )
        runpy.run_module(module, run_name="__main__")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, files, small, tmp_path, monkeypatch):
    for number, (language, text) in enumerate(blocks(page)):
        monkeypatch.chdir(shutil.copytree(files, tmp_path / str(number), copy_function=os.link))
        if language == "python":
            code = text if torch.cuda.is_available() else text.replace('"cuda"', '"cpu"')
            exec(compile(code, f"{page.name}, block {number}", "exec"), variables() | variables_for(code))
        elif language == "toml":
            Path("example.toml").write_text(text)
            command = "train" if "stage" in text else "stylize"
            assert status_of(command, "--config=example.toml", "--force") == 0
        elif language != "text" and not any(name in text for name in RUN_ELSEWHERE):
            for line in text.replace("\\\n", " ").splitlines():
                run_command(line, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_within_sentences_have_their_flags(page):
    commands = built("gsst").commands
    for name, rest in re.findall(r"`gsst[ -]([a-z]+)((?: [^`]*)?)`", page.read_text()):
        if name not in ("run", "checkpoint"):  # as in the names of its formats
            flags = {
                flag for option in commands[name].params for flag in (*option.opts, *option.secondary_opts)
            }
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help", "--help-all"}, name + rest
