import json
import os
import signal

import pytest
import torch

import gsst
from gsst import profiling
from gsst.gast.stylizer import Stylizer
from gsst.profiling import profiled
from python_tests.jobs.running import before_step, status_of, stylize
from python_tests.reconstruct.captures import write_capture


def traced(folder):
    (trace,) = folder.glob("gsst-trace-*.json")
    return [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]


def test_the_table_nests_stages_and_gives_each_its_own_time(monkeypatch):
    clock = iter([1, 2, 3, 5, 6, 7, 8, 11])
    monkeypatch.setattr(profiling, "perf_counter", lambda: next(clock))
    with gsst.Profile("cpu") as profile, profiled("outer"):
        profiled("inner")(lambda: None)()
        with pytest.raises(KeyError), profiled("inner"):
            raise KeyError
    with profiled("too late"):
        pass
    assert [line.split()[:5] for line in profile.table().splitlines()[1:]] == [
        ["all", "1", "10.000", "4.000", "100.0%"],
        ["outer", "1", "6.000", "3.000", "60.0%"],
        ["inner", "2", "3.000", "3.000", "30.0%"],
    ]


def test_every_stage_of_a_run_is_an_nvtx_range(command, here, monkeypatch):
    ranges, open_ranges = [], []
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    monkeypatch.setattr(torch.cuda.nvtx, "range_push", open_ranges.append)
    monkeypatch.setattr(torch.cuda.nvtx, "range_pop", lambda: ranges.append(open_ranges.pop()))
    assert stylize(command("--profile", preset="paper", style_height=16)) == 0
    assert not open_ranges and ["import torch", *ranges] == traced(here / "out")
    assert ranges.count("step") == ranges.count("adam") == 4
    assert {"load scene", "set up", "vgg", "vgg backward", "match", "canny", "save scene"} < set(ranges)


def test_profiling_changes_no_result_and_is_off_unless_asked_for(command, here, capsys):
    assert stylize(command()) == 0
    assert "Stage" not in capsys.readouterr().err and not list(here.rglob("gsst-trace-*"))
    assert stylize(command("--profile", output="b.ply")) == 0
    assert "Stage" in capsys.readouterr().err
    assert (here / "b.ply").read_bytes() == (here / "out/a.ply").read_bytes()


def test_a_stopped_run_reports_the_steps_it_took(command, here, monkeypatch, capsys):
    before_step(monkeypatch, Stylizer, 1, lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert stylize(command("--profile")) == 130
    assert traced(here / "out").count("step") == 2
    assert ["step", "2"] in [line.split()[:2] for line in capsys.readouterr().err.splitlines()]


def test_reconstruct_and_render_take_it_too(here):
    write_capture(here / "capture")
    assert status_of("reconstruct", "capture", "-o", "a/fit.ply", "--steps", 30, "--profile") == 0
    assert {"open capture", "photo", "l1 and ssim", "densify"} < set(traced(here / "a"))
    assert status_of("render", "in/wall.ply", "-o", "b/still.png", "--resolution", 64, "--profile") == 0
    assert {"load scene", "blend", "write still"} < set(traced(here / "b"))
