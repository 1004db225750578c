"""A step of GAST against two baselines in PyTorch, and how its time and memory follow the job."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import count

import torch
from torch import Tensor

from gsst.gast.frame import Frame
from gsst.gast.pictures import resize
from gsst.gast.settings import PRESETS, GastSettings
from gsst.gast.styles import Style
from gsst.gast.stylizer import Stylizer
from gsst.io.images import load_image
from gsst.networks.depth import relief
from gsst.run.memory import reusing_memory
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from tools.benchmarks.harness import Bench, Work
from tools.benchmarks.plain_gast import PlainGast, with_gsplat, with_gsst
from tools.benchmarks.scenes import grown, real_scene
from tools.benchmarks.tuned_gast import TunedGast

_REPEATS = 3


def stage_works(name: str, job: Stylizer) -> dict[str, Work]:
    """A colour step and a geometry step. Each call takes the next step of its stage in the first round."""

    def work(first: int) -> Work:
        steps = count(first)

        def step() -> None:
            job.steps_done = next(steps)
            job.step()

        return step

    return {f"{name} color": work(0), f"{name} geometry": work(job.settings.color_steps)}


def mixed(seconds: dict[str, float], name: str, settings: GastSettings) -> float:
    """The mean step of a run."""
    share = settings.color_steps / (settings.color_steps + settings.geometry_steps)
    return share * seconds[f"{name} color"] + (1 - share) * seconds[f"{name} geometry"]


def plain_gast(bench: Bench, splats: Splats, cameras: Cameras, style: Tensor) -> PlainGast:
    """Its first view is the second of `cameras`."""
    settings = replace(PRESETS["paper"], steps=0)
    matched = Stylizer(splats, cameras[1], [Style(style)], settings).splats
    frame, height = Frame.fit(splats, cameras), 16 if bench.quick else settings.style_height
    size = (round(height * style.shape[1] / style.shape[0]), height)
    return PlainGast(
        frame.enter(matched),
        frame.enter_cameras(cameras[[1, 0]]),
        resize(style, size).to(bench.device),
        resize(relief(style), size).to(bench.device),
        with_gsplat if bench.on_gpu and torch.backends.cuda.is_built() and find_spec("gsplat") else with_gsst,
    )


def baseline_works(name: str, baseline: PlainGast | TunedGast) -> dict[str, Work]:
    return {
        f"{name} {stage}": partial(baseline.step, 0, stage == "geometry") for stage in ("color", "geometry")
    }


def against_plain(bench: Bench, splats: Splats, cameras: Cameras, style: Tensor) -> None:
    """Every step is on the second view. Listing it many times makes every step miss the cache."""
    settings = replace(PRESETS["paper"], resolution=max(cameras.sizes[0]))
    settings = replace(settings, style_height=16) if bench.quick else settings
    missing, cached = (Stylizer(splats, cameras[[1] * n], [Style(style)], settings) for n in (20, 1))
    works = (
        baseline_works("plain", plain_gast(bench, splats, cameras, style))
        | baseline_works("tuned", TunedGast(plain_gast(bench, splats, cameras, style)))
        | stage_works("missing", missing)
        | stage_works("cached", cached)
    )
    seconds = bench.side_by_side(works, _REPEATS)
    plain, tuned, miss, hit = (
        mixed(seconds, name, settings) for name in ("plain", "tuned", "missing", "cached")
    )
    memory = {
        name: f"{bench.extra_megabytes(works[f'{name} geometry']):.0f} MB"
        for name in ("plain", "tuned", "missing")
    }
    bench.report("tuned bfloat16 step, view cached", tuned * 1e3, "ms", note=memory["tuned"])
    bench.report("released recipe's step", plain * 1e3, "ms", note=memory["plain"])
    bench.report("paper step, view cached", hit * 1e3, "ms")
    bench.report("paper step, view not cached", miss * 1e3, "ms", note=memory["missing"])
    bench.report("paper step, view cached", tuned / hit, "x the tuned bfloat16 speed")
    bench.report("paper step, view not cached", plain / miss, "x the released recipe's speed", at_least=7)


def standard_step(bench: Bench, name: str, splats: Splats, camera: Cameras, style: Tensor) -> None:
    """The mean of ten steps from the middle of a run, where six in ten are close-ups."""
    settings, seconds = replace(PRESETS["standard"], resolution=max(camera.sizes[0])), []

    def work() -> None:
        job = Stylizer(splats, camera, [Style(style)], settings)
        job.steps_done = settings.steps // 2
        seconds.append(bench.seconds(lambda: [job.step() for _ in range(10)], 1) / 10)

    note = f"{bench.extra_megabytes(work):.0f} MB beyond the input, set-up included"
    bench.report(f"standard step, {name}", seconds[-1] * 1e3, "ms", note=note)


@reusing_memory()  # as in a real run; the baseline has it too
def run(bench: Bench) -> None:
    resolution, million = (126, 20_000) if bench.quick else (1008, 1_000_000)
    splats, cameras = real_scene(bench, "fern", resolution)
    style = load_image(bench.file("styles/starry_night.jpg"))
    against_plain(bench, splats, cameras, style)
    wide = cameras[1].resized(resolution // 2)
    standard_step(bench, "fern", splats, wide, style)
    standard_step(bench, "1 million, degree 3", grown(splats, million), wide, style)
    if bench.on_gpu:
        standard_step(bench, "5 million, degree 3", grown(splats, 5 * million), wide, style)
