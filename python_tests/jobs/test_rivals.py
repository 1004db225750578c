"""Runs that meet other runs, their leftovers, and a user's own files."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import gsst
from gsst.gast.settings import PRESETS
from gsst.gast.stylizer import Stylizer
from gsst.jobs import stylize as job
from gsst.jobs.gast import expected_bytes
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.reconstruct.trainer import Reconstructor
from gsst.run.atomic import atomic_path, sweep
from gsst.run.cache import Cache
from gsst.run.driver import Watcher
from gsst.stylos.training.trainer import Trainer
from python_tests.gast.scenes import cameras, wall
from python_tests.jobs.running import before_step, files_in, status_of, stylize
from python_tests.reconstruct.captures import write_capture
from python_tests.training.made import STAGE1


def interrupt(_):
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(params=["stylize", "reconstruct", "train"])
def kind(request, here, quick):
    """The class that steps, a function that runs the job with more keywords, and its result."""
    if request.param == "stylize":
        options = quick | {"steps": 2}
        return (
            Stylizer,
            lambda **more: gsst.stylize_file("in/wall.ply", "red.png", "out/a.ply", **options | more),
            "a.ply",
        )
    if request.param == "reconstruct":
        write_capture(here / "shots")
        return (
            Reconstructor,
            lambda **more: gsst.reconstruct_capture("shots", "out/a.ply", steps=3, **more),
            "a.ply",
        )
    scenes = request.getfixturevalue("made") / "scenes"
    return (
        Trainer,
        lambda **more: gsst.train(scenes, "out", log_every=0, **STAGE1 | more),
        "model.safetensors",
    )


def test_every_job_follows_the_one_policy(kind, here, monkeypatch):
    stepper, run, name = kind
    result = here / "out" / name
    monkeypatch.setattr("gsst.run.atomic._MOMENT", 0)

    def meet_a_rival(_):
        for flags in ({}, {"resume": True}, {"force": True}):
            with pytest.raises(gsst.GsstError, match="Another run is writing"):
                run(seed=1, **flags)
        interrupt(None)

    before_step(monkeypatch, stepper, 0, meet_a_rival)
    with pytest.raises(gsst.Stopped):
        run()
    so_far = result.read_bytes()
    result.write_bytes(so_far + b"edited")
    with pytest.raises(gsst.GsstError, match="not as gsst left it"):
        run(resume=True)
    result.write_bytes(so_far)
    run(resume=True)
    finished = files_in(here / "out")
    run(resume=True)
    assert files_in(here / "out") == finished

    before_step(monkeypatch, stepper, 0, interrupt)
    with pytest.raises(gsst.Stopped):
        run(seed=1, force=True)
    with pytest.raises(gsst.GsstError, match="seed was 0 and is now 1"):
        run(seed=1, resume=True)
    assert finished.items() < files_in(here / "out").items()
    before_step(monkeypatch, stepper, 0, lambda _: pytest.fail("started again"))
    run(seed=1, resume=True, force=True)
    assert result.read_bytes() != finished[name] and set(files_in(here / "out")) == set(finished)


def test_the_disk_must_hold_the_checkpoints_too(kind, here, monkeypatch):
    stepper, run, name = kind
    before_step(monkeypatch, stepper, 0, interrupt)
    with pytest.raises(gsst.Stopped):
        run()
    (checkpoint,) = here.glob("out/*resume.safetensors")
    used = 2 * checkpoint.stat().st_size + (here / "out" / name).stat().st_size
    shutil.rmtree("out")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0.85 * used))
    with pytest.raises(gsst.GsstError, match="Free some space"):
        run()


@pytest.mark.parametrize("name", ["transforms", "in/cameras"])
def test_the_record_never_replaces_another_json_file(command, here, capsys, name):
    (here / "transforms.json").write_text('{"frames": []}')
    files = files_in(here)
    assert stylize(command("--force", output=f"{name}.ply")) == 1
    assert f"{name}.json already exists, and is no run record" in capsys.readouterr().err
    assert files_in(here) == files


def test_a_result_in_another_format_is_not_taken_for_this_one(command, here):
    assert stylize(command(output="out/a.spz", steps=0)) == 0
    assert stylize(command("--force", style="blue.png", steps=0)) == 0
    assert stylize(command("--resume", style="blue.png", output="out/a.spz", steps=0)) == 1


def test_a_folder_named_like_a_word_of_a_flag_is_no_input(command):
    for _ in range(2):
        assert stylize(command("--force", output="relief/a.ply", steps=0)) == 0


def test_a_sweep_takes_only_what_the_dead_have_left(tmp_path):
    for name in ("0123456789ab/a.ply", "0123456789ab.lock", "ba9876543210.safetensors", "notes.txt"):
        (left := tmp_path / f".gsst-{name}").parent.mkdir(exist_ok=True)
        left.touch()
    with atomic_path(tmp_path / "live.txt") as temporary:
        temporary.write_text("whole")
        sweep(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".gsst-notes.txt", "live.txt"}


@pytest.mark.parametrize(
    ("loading", "status"), [("wrapt", -signal.SIGINT), ("typer", 130), ("torch._C", 130)]
)
def test_ctrl_c_in_the_first_moments_prints_nothing(command, loading, status):
    program = f"""
from signal import SIGINT, raise_signal
import sys
def hook(event, about):
    if event == "import" and about[0] == {loading!r}:
        raise_signal(SIGINT)
sys.addaudithook(hook)
sys.argv[0] = "bin/gsst-stylize"
from gsst.cli.main import stylize_main
stylize_main()"""
    done = subprocess.run([sys.executable, "-c", program, *command()], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")


def test_a_page_can_follow_a_job_in_a_thread_stop_it_and_go_on(here, quick, monkeypatch):
    monkeypatch.setattr("gsst.run.driver._SECONDS_BETWEEN_LOOKS", 0)
    given = quick | {
        "scene": wall(),
        "cameras": cameras(),
        "style": "red.png",
        "output": "a.ply",
        "resume": True,
    }
    steps, looks, ends, cache = [], [], [], Cache()

    def on_step(progress):
        steps.append((progress.done, progress.total))
        if progress.done == 2:
            watcher.stop.set()

    def work():
        try:
            job.run(StylizeSpec.of(given), cache, watcher)
        except gsst.Stopped as stopped:
            ends.append(stopped.result.record["steps_done"])

    watcher = Watcher(on_step, lambda running: looks.append(len(running.splats)))
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert (steps, ends) == ([(1, 4), (2, 4)], [2]) and looks[0] >= len(wall())
    monkeypatch.setattr("gsst.networks.vgg.load_convolutions", lambda *_: pytest.fail("loaded again"))
    assert job.run(StylizeSpec.of(given), cache).record["finished"]


def test_the_memory_check_expects_about_what_a_run_takes(here, quick):
    """In a process of its own, whose peak is the run's."""
    gsst.save(scene := wall(3.0, side=450), "in/wall.ply")
    settings = {"resolution": 640, "steps": 2, "color_steps": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (quick | settings).items()]
    program = "from gsst.cli.main import stylize_main; stylize_main()"
    arguments = [
        "--scene=in/wall.ply",
        "--style=red.png",
        "--preset=paper",
        "--output=a.ply",
        "--save-every=0",
    ]
    subprocess.run([sys.executable, "-c", program, *arguments, *flags], check=True, capture_output=True)
    peak = json.loads(Path("a.json").read_text())["peak_memory"]["host_bytes"]
    expected = expected_bytes(scene, len(scene), cameras(), replace(PRESETS["paper"], **settings))
    assert 0.6 * peak < expected < 1.15 * peak


def test_a_cache_sees_that_a_file_was_written_to(tmp_path):
    cache, file = Cache(), tmp_path / "a"
    for text in ("one", "three"):
        file.write_text(text)
        assert cache.get(Path.read_text, file) == text
    assert cache.get(torch.rand, 3) is cache.get(torch.rand, 3)


class TestBatch:
    @pytest.fixture
    def batch(self, command):
        def run(*more, **changes):
            return status_of(
                "batch", *command(*more, **{"output": "grid", "steps": 0, "protocol": "none"} | changes)
            )

        return run

    def test_it_sees_other_cameras_and_an_edit_in_the_middle(self, batch, capsys):
        gsst.save(scene := wall(side=60), "in/wall.ply")  # so large that its two ends leave a middle
        assert batch() == 0
        gsst.save_cameras(cameras(2), "in/cameras.json")
        assert batch() == 1 and "the cameras changed" in capsys.readouterr().err
        gsst.save_cameras(cameras(), "in/cameras.json")
        scene.sh[len(scene) // 2] += 1
        gsst.save(scene, "in/wall.ply")
        assert batch() == 1 and "the scene changed" in capsys.readouterr().err

    def test_it_keeps_a_stopped_result_that_was_edited(self, batch, monkeypatch):
        before_step(monkeypatch, Stylizer, 0, interrupt)
        assert batch(steps=2) == 130
        gsst.save(wall()[:10], "grid/wall/red.ply")
        assert batch(steps=2) == 1 and len(gsst.load("grid/wall/red.ply")) == 10

    def test_force_replaces_no_other_pairs_input(self, batch, here, capsys):
        gsst.save(wall(), "grid/wall/red.ply")
        files = files_in(here)
        assert batch("--force", "--scene=grid/wall/red.ply") == 1
        assert "is the input" in capsys.readouterr().err and files_in(here) == files

    def test_a_second_batch_adds_to_the_table_unless_that_was_edited(self, batch, here):
        shutil.copy("blue.png", "saved.jfif")
        (here / "more").mkdir()
        shutil.move("saved.jfif", "more")
        assert batch() == 0 and batch(style="more") == 0
        rows = csv.DictReader((here / "grid/scores.csv").read_text().splitlines())
        assert [row["style"] for row in rows] == ["red", "saved", ""]
        (here / "grid/scores.csv").write_text("my notes")
        assert batch() == 1 and (here / "grid/scores.csv").read_text() == "my notes"

    def test_the_command_goes_on_with_what_python_began(self, batch, quick, capsys):
        gsst.stylize_batch(
            "in/wall.ply", "red.png", "grid", protocol="none", **quick | {"steps": 0}, strength=0.5
        )
        assert batch(strength=0.5) == 0 and "0 of 1 pairs" in capsys.readouterr().err

    def test_scores_follow_an_edited_result_and_only_like_ones_share_the_table(self, batch, monkeypatch):
        def evaluate(spec, cache):
            scores = {"holes": float(len(gsst.load(spec.stylized)))}
            return SimpleNamespace(
                sheet=torch.zeros(1, 1, 3), record={"format": "gsst run record", "scores": scores}
            )

        def holes():
            return [row.get("holes") for row in json.loads(Path("grid/batch.json").read_text())["pairs"]]

        monkeypatch.setattr("gsst.jobs.evaluate.run", evaluate)
        assert batch(protocol="gsst") == 0
        gsst.save(wall()[:700], "grid/wall/red.ply")
        assert batch(protocol="gsst") == 0 and batch(style="blue.png") == 0 and holes() == [700, None]
        assert batch(protocol="gsst", style="blue.png") == 0 and holes()[0] == 700 and holes()[1]
        assert batch(protocol="gsst", style="blue.png", score_frames=2) == 0 and holes()[0] is None
