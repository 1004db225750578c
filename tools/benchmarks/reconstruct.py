"""Reconstruction: a whole step at its dearest, the fused loss against PyTorch, and memory against photos."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from gsst.io.capture import Capture, load_capture
from gsst.ops.ssim import l1_ssim
from gsst.reconstruct.photos import PhotoStore
from gsst.reconstruct.scores import score
from gsst.reconstruct.settings import ReconstructSettings
from gsst.reconstruct.start import starting_splats
from gsst.reconstruct.trainer import Reconstructor, gaussian_budget
from tools.benchmarks.harness import Bench

ROUNDS = 6  # of growth, from 60% to 75% of a run: full size, full budget, all harmonics, and still splitting


def new_job(
    bench: Bench, capture: Capture, settings: ReconstructSettings
) -> tuple[Reconstructor, PhotoStore]:
    photos = PhotoStore(capture, settings.resolution, settings.cache_megabytes << 20)
    trained = [view for view in range(len(capture.photos)) if view % 8]
    start = starting_splats(capture, photos, trained, gaussian_budget(settings, photos.cameras.sizes) // 3)
    return Reconstructor(photos, trained, start.to(bench.device), settings), photos


def take(job: Reconstructor, steps: int) -> None:
    for _ in range(steps):
        job.step()


def whole_step(bench: Bench, capture: Capture) -> None:
    """Timed within a real run, a round of growth at a time."""
    steps, resolution, gaussians = (3000, 1008, 1_000_000) if bench.on_gpu else (1000, 504, 120_000)
    if bench.quick:
        steps, resolution, gaussians = 80, 64, 2000
    job, photos = new_job(bench, capture, ReconstructSettings(steps, resolution, gaussians))
    take(job, steps * 6 // 10)
    count, round_steps = len(job.splats), steps // 40
    works = {"round": lambda: take(job, round_steps)} | ({} if bench.on_gpu else {"mm": bench.yardstick()})
    seconds = bench.side_by_side(works, repeats=ROUNDS - 1)
    step, note = seconds["round"] / round_steps, f"{count:,} Gaussians of degree 3 at {resolution} pixels"
    bench.report("fern step", step * 1e3, "ms", at_most=3 if bench.on_gpu else None, note=note)
    if "mm" in seconds:
        bench.report("fern step", step / seconds["mm"], "x mm", at_most=1)
    take(job, steps - job.steps_done)
    psnr = score(job.splats, photos, range(0, len(capture.photos), 8), job.near)["psnr"]
    bench.report(
        "fern held-out PSNR", psnr, "dB", at_least=None if bench.on_gpu else 23, note=f"{steps} steps"
    )


def pytorch_loss(image: Tensor, target: Tensor, window: Tensor) -> Tensor:
    """Separable, with all five maps in one channels-last depthwise convolution."""
    maps = torch.cat([image, target, image * image, target * target, image * target], 2).permute(2, 0, 1)[
        None
    ]
    maps = conv2d(conv2d(maps, window, padding=(0, 5), groups=15), window.mT, padding=(5, 0), groups=15)
    x, y, xx, yy, xy = maps.chunk(5, 1)
    product, squares = x * y, x * x + y * y
    ssim = (
        (2 * product + 1e-4) * (2 * (xy - product) + 9e-4) / ((squares + 1e-4) * (xx + yy - squares + 9e-4))
    )
    return 0.8 * (image - target).abs().mean() + 0.2 * (1 - ssim.mean())


def loss(bench: Bench) -> None:
    window = torch.exp(-torch.arange(-5, 6, device=bench.device).square() / 4.5)
    window = (window / window.sum()).repeat(15, 1, 1, 1)
    image, target = torch.rand(2, *((48, 64) if bench.quick else (756, 1008)), 3, device=bench.device)
    image.requires_grad_()
    torch.testing.assert_close(l1_ssim(image, target), pytorch_loss(image, target, window), atol=2e-3, rtol=0)
    seconds = bench.side_by_side(
        {
            "ours": lambda: torch.autograd.grad(l1_ssim(image, target), image),
            "PyTorch": lambda: torch.autograd.grad(pytorch_loss(image, target, window), image),
        }
    )
    bench.report("L1 and SSIM with gradient", seconds["ours"] * 1e3, "ms")
    bench.report("L1 and SSIM against PyTorch", seconds["PyTorch"] / seconds["ours"], "x", at_least=2)


def memory(bench: Bench, capture: Capture) -> None:
    """One pass over the same photos, listed many times, with a cache of 16 MB."""
    for copies in (1,) if bench.quick else (2, 20):
        views = list(range(len(capture.photos))) * copies
        listed = replace(capture, cameras=capture.cameras[views], photos=capture.photos * copies)
        settings = ReconstructSettings(len(views), 64 if bench.quick else 504, 10_000, cache_megabytes=16)
        job, _ = new_job(bench, replace(listed, lenses=capture.lenses * copies), settings)
        megabytes = bench.extra_megabytes(partial(take, job, len(views)))
        bench.report(f"memory with {len(views)} photos", megabytes, "MB")


def run(bench: Bench) -> None:
    loss(bench)
    capture = load_capture(bench.file("scenes/fern"))
    whole_step(bench, capture)
    if not bench.on_gpu:
        memory(bench, capture)
