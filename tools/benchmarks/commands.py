"""Whole commands, from the interpreter's start to the written file, with each one's peak memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from gsst.io.splats import load, save
from gsst.networks import dino, hub, inception, vgg_weights
from gsst.run.record import read_record
from tools.benchmarks.harness import MEGABYTE, Bench
from tools.benchmarks.scenes import grown

_PRINT_PEAK = "import atexit, gsst.profiling as p; atexit.register(lambda: print(p.peak_host_bytes()))"
GSST = [sys.executable, "-c", f"{_PRINT_PEAK}; from gsst.cli.main import main; main()"]


def measure(bench: Bench, name: str, command: list[str | Path], folder: Path, repeats: int = 1) -> None:
    """A command that keeps a record must write it to made.json in `folder`."""
    environment, printed = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}, []

    def work() -> None:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stderr}")
        printed.extend(done.stdout.split())

    (folder / "made.json").unlink(missing_ok=True)
    seconds = bench.seconds(work, repeats, warm_up=0)
    note, record = f"{int(printed[-1]) / MEGABYTE:.0f} MB", read_record(folder / "made.json") or {}
    if device_bytes := record.get("peak_memory", {}).get("device_bytes"):
        note += f", and {device_bytes / MEGABYTE:.0f} MB on the GPU"
    if record.get("steps_done"):
        note += f"; {record['step_seconds']:.1f} s in {record['steps_done']} steps"
    bench.report(name, seconds, "s", note=note)


def run(bench: Bench) -> None:
    with TemporaryDirectory() as name:
        _run_in(bench, Path(name))


def _run_in(bench: Bench, folder: Path) -> None:
    def job(name: str, *arguments: str | Path, repeats: int = 1, quickly: tuple[str, ...] = ()) -> None:
        flags = [
            "--force",
            f"--device={bench.device}",
            *(("--resolution=64", *quickly) if bench.quick else ()),
        ]
        measure(bench, name, [*GSST, *arguments, *flags], folder, repeats)

    def stylize(name: str, scene: Path, *flags: str) -> None:
        look = ("--style", style, "--style-depth=relief")
        job(
            f"stylize {name}",
            "stylize",
            "--scene",
            scene,
            *look,
            "-o",
            "made.ply",
            *flags,
            quickly=("--steps=2",),
        )

    fern, style = bench.file("splats/fern/point_cloud.ply"), bench.file("styles/starry_night.jpg")
    large = folder / "large/point_cloud.ply"
    save(grown(load(fern), 20_000 if bench.quick else 1_000_000), large)
    shutil.copy(fern.with_name("cameras.json"), large.parent)

    measure(
        bench, "import torch, for scale", [sys.executable, "-c", f"{_PRINT_PEAK}; import torch"], folder, 3
    )
    measure(bench, "--help", [*GSST, "--help"], folder, 3)
    measure(bench, "info", [*GSST, "info"], folder, 3)
    measure(bench, "convert 1 million to SPZ", [*GSST, "convert", large, "made.spz", "--force"], folder)
    job("render fern, one still", "render", fern, "-o", "still.png", repeats=3)
    job("render fern, 20 stills", "render", fern, "-o", "stills")
    job("render 1 million, one still", "render", large, "-o", "still.png")
    photos = bench.file("scenes/fern")
    job(
        "reconstruct fern, 300 steps",
        "reconstruct",
        photos,
        "-o",
        "made.ply",
        "--steps=300",
        quickly=("--steps=9",),
    )

    hub.locate(vgg_weights.DEFAULT_MODEL)
    stylize("1 million, 0 steps", large, "--steps=0")
    guitar = bench.file("splats/guitar.compressed.ply")
    stylize("guitar with no cameras, preview", guitar, "--preset=preview")
    if bench.on_gpu:
        stylize("1 million, standard", large)
    stylize("fern, preview", fern, "--preset=preview")

    hub.locate(inception.DEFAULT_MODEL)
    dino.Dino()
    inputs = ("made.ply", "--scene", fern, "--style", style, "--style-depth=relief")
    job("evaluate fern", "evaluate", *inputs, "-o", "made.json", quickly=("--frames=1",))
