"""The rasterizer, forward plus backward with depth: against a matrix product on the CPU, gsplat on a GPU."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from gsst.compat import gsplat as compat
from gsst.compat.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer
from gsst.io.splats import load
from gsst.ops.rasterize_stages import Arguments, project
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.viewpoints import choose_viewpoints
from tools.benchmarks.harness import Bench, Work
from tools.benchmarks.scenes import grown, real_scene, shuffled, tiled

Renderer = Callable[[Splats, Cameras], tuple[Tensor, ...]]
MOST_MATRIX_PRODUCTS = {"flowers": 0.7, "fern": 1.5}  # a tenth of OpenSplat's time
MOST_THROUGH_INTERFACE = 1.15


def with_operator(splats: Splats, cameras: Cameras) -> tuple[Tensor, ...]:
    activated = (splats.log_scales.exp(), splats.opacity_logits.sigmoid())
    view = (cameras.viewmats, cameras.Ks, *cameras.sizes[0])
    return torch.ops.gsst.rasterize(splats.means, splats.quats, *activated, splats.sh, *view)[:2]


def with_python(splats: Splats, cameras: Cameras) -> tuple[Tensor, ...]:
    return render(splats, cameras)[:2]


def like_gsplat(
    rasterization: Callable[..., tuple[Any, ...]], splats: Splats, cameras: Cameras, packed: bool = False
) -> tuple[Tensor, ...]:
    activated = (splats.log_scales.exp(), splats.opacity_logits.sigmoid())
    view = (cameras.viewmats, cameras.Ks, *cameras.sizes[0])
    options = {"sh_degree": splats.sh_degree, "render_mode": "RGB+D", "packed": packed}
    return rasterization(splats.means, splats.quats, *activated, splats.sh, *view, **options)[:1]


def with_gsplat(splats: Splats, cameras: Cameras) -> tuple[Tensor, ...]:
    from gsplat import rasterization

    return like_gsplat(rasterization, splats, cameras)


def inria_settings(camera: Cameras, sh_degree: int) -> GaussianRasterizationSettings:
    """Made once for each camera, as Inria's trainer makes its matrices."""
    (width, height), view, K = camera.sizes[0], camera.viewmats[0], camera.Ks[0]
    to_clip = K.new_tensor([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1], [0, 0, 1]]) @ K @ view[:3]
    return GaussianRasterizationSettings(
        image_height=height,
        image_width=width,
        tanfovx=width / 2 / float(K[0, 0]),
        tanfovy=height / 2 / float(K[1, 1]),
        bg=K.new_zeros(3),
        scale_modifier=1.0,
        viewmatrix=view.T,
        projmatrix=to_clip.T,
        sh_degree=sh_degree,
        campos=camera.centers[0],
        antialiasing=False,
    )


def like_inria(settings: GaussianRasterizationSettings, splats: Splats, _: Cameras) -> tuple[Tensor, ...]:
    # Its trainers always ask for the screen gradient. Starting from the means puts that in the timed pass.
    color, _radii, inverse_depth = GaussianRasterizer(settings)(
        *(splats.means, splats.means, splats.opacity_logits.sigmoid(), splats.sh),
        scales=splats.log_scales.exp(),
        rotations=splats.quats,
    )
    return color, inverse_depth


def interfaces(splats: Splats, view: Cameras) -> dict[str, Renderer]:
    return {
        "gsplat's interface": partial(like_gsplat, compat.rasterization),
        "gsplat's interface, packed": partial(like_gsplat, compat.rasterization, packed=True),
        "Inria's interface": partial(like_inria, inria_settings(view, splats.sh_degree)),
    }


def both_passes(renderer: Renderer, splats: Splats, cameras: Cameras) -> Work:
    leaves = splats.map(lambda tensor: tensor.detach().requires_grad_())
    upstream = [torch.randn_like(image) for image in renderer(splats, cameras)]
    return lambda: torch.autograd.grad(renderer(leaves, cameras), list(leaves.tensors().values()), upstream)


def tile_pairs(splats: Splats, cameras: Cameras) -> int:
    size, cameras = cameras.sizes[0], cameras.to(splats.device)
    scene = (splats.means, splats.quats, splats.log_scales, splats.opacity_logits, splats.sh)
    records = project(Arguments(*scene, cameras.viewmats, cameras.Ks, *size, raw=True)).records
    return len(torch.ops.gsst._bin(records, *size)[1])


def measure(
    bench: Bench,
    name: str,
    splats: Splats,
    view: Cameras,
    has_gpu_target: bool = False,
    with_interfaces: bool = False,
) -> float:
    works = {
        "operator": both_passes(with_operator, splats, view),
        "Python": both_passes(with_python, splats, view),
        "forward": lambda: render(splats, view),
    }
    others = interfaces(splats, view) if with_interfaces else {}
    works |= {interface: both_passes(renderer, splats, view) for interface, renderer in others.items()}
    if not bench.on_gpu:
        works["mm"] = bench.yardstick()
    elif find_spec("gsplat"):
        works["gsplat"] = both_passes(with_gsplat, splats, view)
    seconds = bench.side_by_side(works, repeats=30 if bench.on_gpu else 9 if len(splats) < 500_000 else 3)

    megabytes = bench.extra_megabytes(works["operator"])
    pairs = tile_pairs(splats, view)
    note = (
        f"{seconds['Python'] * 1e3:.4g} ms through render(), {seconds['forward'] * 1e3:.4g} ms forward only; "
    )
    note += f"{megabytes:.0f} MB; {pairs:,} tile pairs"
    bench.report(name, seconds["operator"] * 1e3, "ms", note=note)
    for interface in others:
        ratio = seconds[interface] / seconds["operator"]
        bench.report(f"{name}, {interface}", ratio, "x the operator's time", at_most=MOST_THROUGH_INTERFACE)
    if "mm" in seconds:
        most = MOST_MATRIX_PRODUCTS.get(name)
        most = most and most * (10 if bench.avx2_only else 1)
        bench.report(name, seconds["operator"] / seconds["mm"], "x mm", at_most=most)
    if "gsplat" in seconds:
        speed, memory = (
            seconds["gsplat"] / seconds["operator"],
            megabytes / bench.extra_megabytes(works["gsplat"]),
        )
        bench.report(name, speed, "x gsplat's speed", at_least=2 if has_gpu_target else None)
        bench.report(name, memory, "x gsplat's memory", at_most=1 if has_gpu_target else None)
    return seconds["operator"]


def run(bench: Bench) -> None:
    resolution, million = (126, 20_000) if bench.quick else (1008, 1_000_000)
    for name in MOST_MATRIX_PRODUCTS:
        splats, cameras = real_scene(bench, name, resolution)
        measure(bench, name, splats, cameras[1], with_interfaces=True)

    fern, cameras = real_scene(bench, "fern", resolution)
    view = cameras[1]
    measure(bench, "10 thousand, 256 pixels", grown(fern, 10_000), view.resized(256), with_interfaces=True)
    tenth = measure(bench, "100 thousand, degree 3", grown(fern, million // 10), view)
    whole = measure(
        bench, "1 million, degree 3", grown(fern, million), view, has_gpu_target=True, with_interfaces=True
    )
    bench.report("ten times the Gaussians", whole / tenth, "x the time", at_most=11)
    measure(bench, "1 million, shuffled", shuffled(grown(fern, million)), view)
    measure(bench, "fern, 3x3 copies", *tiled(fern[:million], view, 3))
    measure(
        bench, "5 million, 2,048 pixels", grown(fern, 5 * million), view.resized(resolution * 2048 // 1008)
    )

    # Scenes from other trainers, which the kernels were not tuned on.
    for file in ("guitar.compressed.ply", "angel.sog"):
        splats = load(bench.file(f"splats/{file}")).to(bench.device)[:million]
        view = choose_viewpoints(splats, resolution=resolution).cameras[0].to(bench.device)
        measure(bench, f"{file.partition('.')[0]}, {len(splats):,} Gaussians", splats, view)
