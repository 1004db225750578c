import json
import logging
import signal
import threading
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file

from gsst.errors import GsstError
from gsst.ops.ssim import l1_ssim
from gsst.run.checkpoint import Checkpoint
from gsst.run.digest import Fingerprint, digest
from gsst.run.driver import drive
from gsst.run.memory import on_out_of_memory
from gsst.run.progress import progress_bar
from gsst.run.signals import Stopped


class Counter:
    total_steps = 5

    def __init__(self, events=None):
        self.steps_done, self.taken, self.events = 0, 0, events or {}

    def step(self):
        self.events.get(self.steps_done, lambda: None)()
        self.steps_done, self.taken = self.steps_done + 1, self.taken + 1

    def state_dict(self):
        return {"steps_done": torch.tensor(self.steps_done)}

    def load_state_dict(self, state):
        self.steps_done = int(state["steps_done"])


@pytest.fixture
def checkpoint(tmp_path):
    def make(inputs=None, settings=None, **options):
        basis = Fingerprint.of(inputs or {"scene": torch.ones(2)}, settings or {"rate": 1})
        return Checkpoint(tmp_path / "c", basis, **options)

    return make


def finish(job, checkpoint=None):
    with drive(job, "Counting", checkpoint) as outcome:
        outcome.result = job.steps_done
    return outcome


def stop_at(step, checkpoint, number=signal.SIGINT):
    with pytest.raises(Stopped) as stopped:
        finish(Counter({step - 1: lambda: signal.raise_signal(number)}), checkpoint)
    return stopped.value


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_step_saves_and_then_stops(checkpoint, number):
    before = signal.getsignal(number)
    stopped = stop_at(2, checkpoint(), number)
    assert (stopped.number, stopped.result) == (number, 2)
    assert signal.getsignal(number) == before

    job = Counter()
    assert finish(job, checkpoint(resume=True)).finished
    assert job.taken == 3
    assert not checkpoint().path.exists()


def test_a_second_ctrl_c_does_not_wait_unless_it_is_an_echo(monkeypatch):
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    for echo_seconds, result in ((60, 2), (-1, None)):
        monkeypatch.setattr("gsst.run.signals._ECHO_SECONDS", echo_seconds)
        with pytest.raises(Stopped) as stopped:
            finish(Counter({1: twice}))
        assert stopped.value.result == result


def test_it_runs_outside_the_main_thread():
    job = Counter()
    thread = threading.Thread(target=finish, args=[job])
    thread.start()
    thread.join()
    assert job.taken == 5


def test_a_failure_to_deliver_keeps_the_finished_work(checkpoint):
    with pytest.raises(OSError), drive(Counter(), "Counting", checkpoint()):
        raise OSError
    job = Counter()
    assert finish(job, checkpoint(resume=True)).finished
    assert job.taken == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"inputs": {"scene": torch.zeros(2)}}, "scene changed"),
        ({"settings": {"rate": 2}}, "was 1 and is now 2"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(checkpoint, change, cause):
    stop_at(2, checkpoint())
    with pytest.raises(GsstError, match=cause):
        finish(Counter(), checkpoint(resume=True, **change))
    assert checkpoint().path.exists()


def test_starting_again_sets_the_checkpoint_aside(checkpoint, tmp_path):
    stop_at(2, checkpoint())
    saved = checkpoint().path.read_bytes()
    finish(Counter(), checkpoint(every=0))
    assert (tmp_path / "c.old").read_bytes() == saved


def test_every_truncation_of_a_checkpoint_is_refused(checkpoint):
    stop_at(2, checkpoint())
    saved = checkpoint().path.read_bytes()
    for length in range(0, len(saved), 7):
        checkpoint().path.write_bytes(saved[:length])
        with pytest.raises(GsstError, match="damaged"):
            finish(Counter(), checkpoint(resume=True))


def test_version_one_opens_with_later_settings_and_a_newer_version_is_named(checkpoint):
    def write(version):
        scene = "ee04e3f2f611d737f3aeb25a55bff0caf3d338a711b185956436ffbae8dbd31c"
        header = {"version": version, "inputs": {"scene": scene}, "settings": {"rate": 1}, "seconds": 60}
        save_file({"steps_done": torch.tensor(4)}, checkpoint().path, {"gsst checkpoint": json.dumps(header)})

    write(1)
    assert finish(Counter(), checkpoint(settings={"rate": 1.0, "new": 3}, resume=True)).seconds > 60
    write(3)
    with pytest.raises(GsstError, match="newer gsst"):
        finish(Counter(), checkpoint(resume=True))


def test_digests_follow_content(tmp_path):
    matrix = torch.arange(6.0).view(2, 3)
    assert digest({"a": matrix.T, "b": 2}) == digest({"b": 2.0, "a": matrix.T.contiguous()})
    (tmp_path / "a").write_text("same")
    (tmp_path / "b").write_text("same")
    assert digest(tmp_path / "a") == digest(tmp_path / "b")
    others = [matrix, matrix.view(3, 2), matrix.int(), matrix + 1e-6, matrix[:0], [matrix], None, "None"]
    assert len(set(map(digest, others))) == len(others)


HUGE = torch.zeros(1).expand(2**28, 2**28, 3)


@pytest.mark.parametrize(
    "allocate", [HUGE.clone, lambda: bytes(2**60), lambda: l1_ssim(HUGE, HUGE)], ids=range(3)
)
def test_out_of_memory_names_the_remedy(allocate):
    with pytest.raises(GsstError, match=r"Out of memory\. Lower it\."), on_out_of_memory("Lower it."):
        allocate()


def test_other_errors_are_not_called_out_of_memory():
    with pytest.raises(FileNotFoundError), on_out_of_memory("Lower it."):
        raise FileNotFoundError("out of memory.ply")


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(monkeypatch, capsys, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    finish(Counter())
    assert caplog.messages == ["Counting: 5/5, took 0:00:00"]

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    with progress_bar("[bold]scene", 5, done=2) as advance:
        advance()
    out, err = capsys.readouterr()
    assert out == ""
    assert all(text in err for text in ("[bold]scene", "3/5", "left"))


def test_time_left_allows_for_steps_that_grow(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("gsst.run.progress.time", clock)
    with progress_bar("Job", 4, done=1, cost=lambda step: step) as advance:
        clock.monotonic = lambda: 20
        advance()
    assert caplog.messages == ["Job: 2/4, 0:01:40 left"]
