"""Random sequences of runs, stops, kills and edits, through the real commands and files.

Only the painter is replaced, by one that is instant and whose result shows which inputs it had.
"""

import random
import shutil
import signal
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from PIL import Image

import gsst
from gsst.cli import app
from gsst.io.images import save_png
from gsst.run.digest import digest
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.jobs.running import files_in, status_of

STEPS = 3


class Killed(BaseException):
    pass


class Painter:
    total_steps, regions = STEPS, (None,)

    def __init__(self, splats, cameras, styles, settings, **_):
        self._source, self._paint, self.steps_done = splats, torch.zeros(()), 0
        self._stroke = int(digest([splats, cameras, styles[0].image, settings.seed])[:4], 16) + 1

    @property
    def splats(self):
        return replace(self._source, sh=self._source.sh + self._paint / 2**18)

    def step(self):
        self._paint, self.steps_done = self._paint + self._stroke, self.steps_done + 1

    def state_dict(self):
        return {"paint": self._paint, "steps_done": torch.tensor(self.steps_done)}

    def load_state_dict(self, state):
        self._paint, self.steps_done = state["paint"], int(state["steps_done"])

    def facts(self):
        return {"share_painted": 1.0}


class World:
    """The user's side: the inputs, and what they believe each result holds."""

    def __init__(self, command, results, generator):
        self.command, self.results, self.generator = command, results, generator
        self.inputs = dict.fromkeys(("scene", "cameras", "style", "seed"), 0)
        self.precious = {}  # result -> its bytes, while it is finished or edited
        self.stands_for = {}  # an edited result's bytes -> those of the finished one that was edited
        self.seen, self.mishap = Counter(), None
        self.write_inputs()

    def write_inputs(self):
        scene = wall(side=6)
        scene.sh[18] += self.inputs["scene"]
        gsst.save(scene, "s.ply")
        gsst.save_cameras(cameras(2 + self.inputs["cameras"], (16, 12)), "cameras.json")
        save_png(painting(seed=self.inputs["style"], size=(8, 8)), "red.png")
        save_png(painting(seed=9, size=(8, 8)), "blue.png")

    def expected(self, result):
        options = {"seed": self.inputs["seed"], "style_depth": "relief", "steps": 3}
        painted = gsst.stylize(gsst.load("s.ply"), f"{result.stem}.png", "cameras.json", **options)
        gsst.save(painted.splats, "expected.ply")
        return Path("expected.ply").read_bytes()

    def change(self):
        name = self.generator.choice(list(self.inputs))
        self.inputs[name] ^= 1
        self.write_inputs()

    def edit(self):
        if (result := self.generator.choice(self.results)).exists():
            earlier, splats = self.precious.get(result), gsst.load(result)
            gsst.save(replace(splats, means=splats.means + self.generator.random()), result)
            self.precious[result] = result.read_bytes()
            self.stands_for[result.read_bytes()] = self.stands_for.get(earlier, earlier)

    def moment(self):
        """Comes before each step and each rename. A kill leaves the folder as it is at that moment."""
        if self.mishap:
            self.mishap[1] -= 1
            if self.mishap[1] == 0 and self.mishap[0] == "stop":
                signal.raise_signal(signal.SIGINT)
            elif self.mishap[1] == 0:
                shutil.copytree("out", "as killed")
                raise Killed

    def run(self, flags, mishap=None):
        before = {name: data for name, data in files_in(Path("out")).items() if ".gsst-" not in name}
        self.mishap = mishap and [mishap, self.generator.randint(1, 14 * len(self.results))]
        try:
            status = status_of(*self.command, f"--seed={self.inputs['seed']}", "--save-every=0", *flags)
        except Killed:
            shutil.rmtree("out")
            shutil.move("as killed", "out")
            status = "killed"
        self.mishap = None
        self.seen[status] += 1
        assert status in (0, 1, 130, "killed")
        if status == 1:
            assert before.items() <= files_in(Path("out")).items(), "a refusal changed a file"
        for result in self.results:
            found, right = result.exists() and result.read_bytes(), self.expected(result)
            if found != self.precious.get(result, found):
                assert "--force" in flags and found == right, f"{result} was lost"
            if status == 0:
                assert self.stands_for.get(found, found) == right, f"{result} is stale"
            if found == right:
                self.precious[result] = found
        return status


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["job", "batch"])
def test_no_work_is_lost_and_nothing_stale_is_done(tmp_path, monkeypatch, kind, seed):
    monkeypatch.chdir(tmp_path)
    command = ["--scene=s.ply", "--style=red.png", "--style-depth=relief", "--device=cpu", "--steps=3"]
    if kind == "job":
        command, results = ["stylize", *command, "--output=out/red.ply"], [Path("out/red.ply")]
    else:
        command = ["batch", *command, "--style=blue.png", "--output=out", "--protocol=none"]
        results = [Path("out/s/red.ply"), Path("out/s/blue.ply")]
    generator = random.Random(seed)
    world, step, rename = World(command, results, generator), Painter.step, Path.replace
    monkeypatch.setattr("gsst.jobs.gast.Stylizer", Painter)
    monkeypatch.setattr("gsst.jobs.gast.before_after_sheet", lambda *_: Image.new("RGB", (1, 1)))
    monkeypatch.setattr("gsst.jobs.batch.grid_sheet", lambda *_: Image.new("RGB", (1, 1)))
    monkeypatch.setattr(app, "build", cache(app.build))
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr(Painter, "step", lambda job: world.moment() or step(job))
    monkeypatch.setattr(Path, "replace", lambda path, target: world.moment() or rename(path, target))

    for _ in range(40):
        action = generator.choice(["run", "run", "stop", "stop", "kill", "kill", "edit", "change", "clear"])
        flags = generator.choice([[], ["--resume"], ["--resume"], ["--force"], ["--resume", "--force"]])
        if action in ("edit", "change"):
            getattr(world, action)()
        elif action == "clear":  # or a sequence would seldom see a first run
            shutil.rmtree("out", ignore_errors=True)
            world.precious.clear()
        else:
            world.run(flags, None if action == "run" else action)
    assert world.run(["--resume", "--force"]) == 0 and world.run(["--resume"]) == 0
    assert not list(Path("out").rglob(".*"))
    assert len(world.seen) >= 3
