import json
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

import gsst
from gsst.gast.stylizer import Stylizer
from gsst.io.splats import DoesNotFit, save
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.jobs.running import before_step, files_in, stylize

KILLED_IN_STEP_THREE = """
import os, signal
from gsst.cli.main import stylize_main
from gsst.gast.stylizer import Stylizer
step = Stylizer.step
Stylizer.step = lambda job: os.kill(os.getpid(), signal.SIGKILL) if job.steps_done == 3 else step(job)
stylize_main()
"""


@pytest.fixture
def unbroken(command, here):
    assert stylize(command(output="whole/a.ply")) == 0
    return (here / "whole/a.ply").read_bytes()


@pytest.fixture
def interrupted(command, monkeypatch):
    before_step(monkeypatch, Stylizer, 1, lambda _: signal.raise_signal(signal.SIGINT))
    assert stylize(command()) == 130


@contextmanager
def files_limited_to(size):
    """Writing more fails part way, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_result_so_far_and_resuming_ends_alike(
    command, here, unbroken, monkeypatch, number
):
    before_step(monkeypatch, Stylizer, 1, lambda _: signal.raise_signal(number))
    assert stylize(command()) == 128 + number
    record = json.loads((here / "out/a.json").read_text())
    assert (record["finished"], record["steps_done"]) == (False, 2)
    assert len(gsst.load("out/a.ply")) >= len(wall())
    assert (here / "out/a.ply").read_bytes() != unbroken

    assert stylize(command("--resume")) == 0
    assert (here / "out/a.ply").read_bytes() == unbroken
    assert set(files_in(here / "out")) == set(files_in(here / "whole"))


def test_resuming_after_a_kill_ends_alike(command, here, unbroken, capsys):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_STEP_THREE, *command(save_every=0)])
    assert killed.returncode == -signal.SIGKILL
    assert {name for name in files_in(here / "out") if name[0] != "."} == {"a.resume.safetensors"}
    assert list(here.glob("out/.gsst-*"))
    assert stylize(command("--resume")) == 0
    assert not list(here.glob("out/.*"))
    assert "Resuming at step 3 of 4" in capsys.readouterr().err
    assert (here / "out/a.ply").read_bytes() == unbroken


def test_a_script_can_always_pass_resume(command, here, unbroken, monkeypatch, capsys):
    assert stylize(command("--resume")) == 0
    assert (here / "out/a.ply").read_bytes() == unbroken
    files = files_in(here)
    before_step(monkeypatch, Stylizer, 0, lambda _: pytest.fail("started again"))
    assert stylize(command("--resume")) == 0 and "finished already" in capsys.readouterr().err
    assert stylize(command("--resume", seed=1)) == 1 and "seed was 0" in capsys.readouterr().err
    assert files_in(here) == files


def test_other_inputs_and_a_plain_rerun_are_refused(command, here, interrupted, capsys):
    save(wall(side=30), here / "in/other.ply")
    files = files_in(here)
    for arguments, cause in [
        (command("--resume", style="blue.png"), "the style changed"),
        (command("--resume", scene="in/other.ply"), "the scene changed"),
        (command("--resume", steps=5), "steps was 4 and is now 5"),
        (command(), "Pass --resume"),
    ]:
        assert stylize(arguments) == 1
        assert cause in capsys.readouterr().err
        assert files_in(here) == files


def test_force_starts_again_and_keeps_the_old_checkpoint(command, here, interrupted, capsys):
    checkpoint = (here / "out/a.resume.safetensors").read_bytes()
    assert stylize(command("--force")) == 0
    assert "a.resume.safetensors.old" in capsys.readouterr().err
    assert (here / "out/a.resume.safetensors.old").read_bytes() == checkpoint


def test_resuming_does_not_replace_a_result_that_was_edited(command, here, interrupted, capsys):
    save(gsst.load("out/a.ply")[:10], "out/a.ply")
    assert stylize(command("--resume")) == 1
    assert "a.ply already exists" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.ply", "a.png", "a.json", "a.cameras.json", "a.views.png"])
def test_no_file_is_replaced_without_force(command, here, name):
    (here / "out").mkdir()
    (here / "out" / name).write_text("mine")
    assert stylize(command()) == 1
    assert files_in(here / "out") == {name: b"mine"}


@pytest.mark.parametrize("output", ["in/wall.ply", "red.ply"])
def test_no_input_is_replaced_even_by_a_side_file(command, here, capsys, output):
    files = files_in(here)
    assert stylize(command("--force", output=output)) == 1
    assert "is the input" in capsys.readouterr().err
    assert files_in(here) == files


def test_a_file_that_appears_during_the_run_is_kept_and_so_is_the_result(
    command, here, unbroken, monkeypatch
):
    before_step(monkeypatch, Stylizer, 1, lambda _: (here / "out/a.ply").write_text("mine"))
    assert stylize(command()) == 1
    assert (here / "out/a.ply").read_text() == "mine"
    assert [path.read_bytes() for path in here.glob("out/a-*.ply")] == [unbroken]


def test_a_result_beyond_its_format_is_saved_as_a_ply(command, here, unbroken, monkeypatch):
    def only_ply(splats, path, compatible):
        if path.suffix != ".ply":
            raise DoesNotFit("too large")
        save(splats, path)

    monkeypatch.setattr("gsst.jobs.destination.save", only_ply)
    assert stylize(command(output="out/a.splat")) == 1
    assert [path.read_bytes() for path in here.glob("out/a-*.ply")] == [unbroken]


@pytest.mark.parametrize("fails_in", ["the splat", "the picture"])
def test_a_full_disk_leaves_the_earlier_outputs_whole(command, here, capsys, monkeypatch, fails_in):
    assert stylize(command(style="blue.png")) == 0
    earlier = files_in(here / "out")
    if fails_in == "the picture":
        monkeypatch.setattr("gsst.jobs.gast.before_after_sheet", lambda *_: torch.rand(400, 400, 3))
    with files_limited_to(1000 if fails_in == "the splat" else len(earlier["a.ply"]) + 20_000):
        assert stylize(command("--force", save_every=0)) == 1
    messages = capsys.readouterr().err
    assert (
        "Could not write the checkpoint" in messages and "Cannot write out/a.ply: File too large" in messages
    )
    assert files_in(here / "out") == earlier


def test_a_disk_that_is_full_already_is_named_at_once(command, monkeypatch, capsys):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    before_step(monkeypatch, Stylizer, 0, lambda _: pytest.fail("took a step"))
    assert stylize(command()) == 1
    assert "Free some space" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_reaches_no_file(command, here, capsys):
    assert stylize(command(gcfm_weight=1e39, save_every=0)) == 1
    assert "finite" in capsys.readouterr().err
    assert files_in(here / "out") == {}


def test_out_of_memory_names_the_setting(command, monkeypatch, capsys):
    before_step(monkeypatch, Stylizer, 1, lambda _: torch.empty(2**58))
    assert stylize(command()) == 1
    assert "Out of memory. Lower --resolution (now 64)" in capsys.readouterr().err


def test_python_gets_the_result_so_far_with_the_interrupt(quick, monkeypatch):
    before_step(monkeypatch, Stylizer, 1, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as stopped:
        gsst.stylize(wall(), painting(), cameras(), **quick)
    assert stopped.value.result.record["steps_done"] == 2


def test_a_signal_ends_a_video_at_once_and_resuming_writes_it(command, here, unbroken, monkeypatch):
    def interrupted_tour(splats, cameras, path):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the video went on")

    monkeypatch.setattr("gsst.jobs.destination.find_ffmpeg", lambda: None)
    monkeypatch.setattr("gsst.jobs.destination.write_tour", interrupted_tour)
    assert stylize(command(video="out/a.mp4")) == 143
    assert (here / "out/a.ply").read_bytes() == unbroken
    monkeypatch.setattr("gsst.jobs.destination.write_tour", lambda _, __, path: path.touch())
    before_step(monkeypatch, Stylizer, 0, lambda _: pytest.fail("started again"))
    assert stylize(command("--resume", video="out/a.mp4")) == 0
    assert (here / "out/a.mp4").exists()
