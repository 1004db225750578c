"""Whole runs of `gsst.stylize`: how they grow with the scene and the views and, on a GPU, the presets."""

import time
from dataclasses import dataclass
from typing import Any

from torch import Tensor

import gsst
from gsst.gast.settings import PRESETS
from gsst.io.images import load_image
from gsst.scene.cameras import Cameras
from gsst.scene.paths import interpolated_path
from gsst.scene.splats import Splats
from gsst.scene.visibility import sample_rows
from tools.benchmarks.gast import baseline_works, mixed, plain_gast
from tools.benchmarks.harness import MEGABYTE, Bench
from tools.benchmarks.rasterize import tile_pairs
from tools.benchmarks.scenes import grown, real_scene


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # at the peak, the scene included


def measure(bench: Bench, name: str, splats: Splats, cameras: Cameras, style: Tensor, **options: Any) -> Cost:
    """One run, from the call to the result. Set-up is part of it."""
    options = {
        "resolution": min(max(cameras.sizes[0]), PRESETS[options.get("preset", "standard")].resolution),
        "style_depth": "relief",
        "device": bench.device,
        **options,
    }
    options |= {"steps": 2, "style_height": 16} if bench.quick else {}
    facts = {}

    def work() -> None:
        started = time.perf_counter()
        facts.update(gsst.stylize(splats, style, cameras, **options).record)
        bench.wait()
        facts["whole"] = time.perf_counter() - started

    megabytes = (
        bench.extra_megabytes(work) + sum(each.nbytes for each in splats.tensors().values()) / MEGABYTE
    )
    note = f"{facts['step_seconds']:.2f} s in {facts['steps_done']} steps; {megabytes:.0f} MB; "
    bench.report(name, facts["whole"], "s", note=note + f"{tile_pairs(splats, cameras[1]):,} tile pairs")
    return Cost(facts["whole"], megabytes)


def more_gaussians(bench: Bench, fern: Splats, cameras: Cameras, style: Tensor) -> None:
    counts, costs = (1000, 10_000) if bench.quick else (10_000, 100_000, 1_000_000), []
    for count in counts:
        name = f"{count:,} Gaussians, degree 3"
        costs.append(
            measure(
                bench, name, grown(fern, count), cameras.resized(64 if bench.quick else 504), style, steps=20
            )
        )
    bench.report("ten times the Gaussians", costs[-1].seconds / costs[-2].seconds, "x the time", at_most=11)


def more_views(bench: Bench, fern: Splats, cameras: Cameras, style: Tensor) -> None:
    """One step on each view."""
    cameras, counts = cameras.resized(64 if bench.quick else 256), (2, 20) if bench.quick else (24, 240)
    few, many = (
        measure(bench, f"{count} views", fern, interpolated_path(cameras, count), style, steps=count)
        for count in counts
    )
    bench.report("ten times the views", many.seconds / few.seconds, "x the time", at_most=11)
    bench.report("ten times the views", many.megabytes / few.megabytes, "x the memory", at_most=1.1)


def presets(bench: Bench, fern: Splats, cameras: Cameras, style: Tensor) -> None:
    """The targets are an H100's. The plain baseline's run is its mean step times the number of steps."""
    million = 5000 if bench.quick else 1_000_000
    splats, paper = grown(fern, million), PRESETS["paper"]
    works = baseline_works("plain", plain_gast(bench, splats, cameras, style))
    plain = mixed(bench.side_by_side(works, 9), "plain", paper)
    del works  # or its network and scene would stay in memory
    measure(bench, "1 million, first run in the process", splats, cameras, style)
    cost = measure(bench, "1 million, standard", splats, cameras, style)
    bench.report("1 million, standard", cost.seconds, "s", at_most=5)
    cost = measure(bench, "1 million, paper", splats, cameras, style, preset="paper")
    bench.report("1 million, paper", cost.seconds, "s", at_most=20)
    bench.report("1 million, paper", cost.megabytes / 1e3, "GB", at_most=3)
    steps = 2 if bench.quick else paper.steps
    bench.report("1 million, paper", plain * steps / cost.seconds, "x the plain speed", at_least=10)

    splats = grown(fern, 42 * million // 10)
    views = interpolated_path(cameras, 3 if bench.quick else 300).resized(100 if bench.quick else 1600)
    for preset in ("paper", "standard"):
        name = f"4.2 million, 1,600 pixels, 300 views, {preset}"
        cost = measure(
            bench, name, splats, views, style, preset=preset, steps=600, resolution=max(views.sizes[0])
        )
        bench.report(name, cost.megabytes / 1e3, "GB", at_most=6)


def run(bench: Bench) -> None:
    fern, cameras = real_scene(bench, "fern", 64 if bench.quick else 1008)
    style = load_image(bench.file("styles/starry_night.jpg"))
    thinned = fern[sample_rows(len(fern), 5000)]
    if bench.quick:
        fern, cameras = thinned, cameras[:3]
    # A warm-up, for imports and a GPU's libraries.
    gsst.stylize(
        thinned, style, cameras[:2], device=bench.device, steps=1, resolution=64, style_depth="relief"
    )
    if bench.on_gpu or bench.quick:
        presets(bench, fern, cameras, style)
    more_gaussians(bench, fern, cameras, style)
    more_views(bench, fern, cameras, style)
