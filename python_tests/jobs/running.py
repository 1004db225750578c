"""Running the programs in this process, and looking at what they leave."""

import pytest

from gsst.cli.main import main


def status_of(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


def stylize(arguments):
    return status_of("stylize", *arguments)


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def before_step(monkeypatch, job, number, event):
    """Calls `event(job)` once, as the class `job` is about to take the step `number`."""
    step, events = job.step, {number: event}

    def watched(self):
        events.pop(self.steps_done, lambda _: None)(self)
        return step(self)

    monkeypatch.setattr(job, "step", watched)
