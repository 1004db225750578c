"""Cosine matching against a matrix product with two reductions, and the GCFM loss against plain PyTorch."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from gsst.errors import GsstError
from gsst.gast.features import Extractor, stretch
from gsst.gast.pictures import resize, shrink
from gsst.gast.settings import PRESETS
from gsst.io.images import load_image
from gsst.networks.depth import relief
from gsst.networks.vgg import Vgg16
from gsst.ops.gcfm import gcfm_loss
from gsst.ops.library import build
from gsst.ops.match import Precision, match_prepared, prepare_keys
from gsst.scene.render import render
from tools.benchmarks.harness import Bench, Skipped, Work
from tools.benchmarks.scenes import real_scene

PRECISIONS: tuple[Precision, ...] = ("int8", "half", "exact")
STYLES = ("starry_night", "great_wave", "the_scream")


def timings(bench: Bench, works: Mapping[str, Work]) -> dict[str, float]:
    """Milliseconds a call. A GPU gets calls in runs of 20, as one is over before the next is queued."""
    calls = 20 if bench.on_gpu else 1

    def repeated(work: Work) -> None:
        for _ in range(calls):
            work()

    seconds = bench.side_by_side({name: partial(repeated, work) for name, work in works.items()}, repeats=5)
    return {name: value * 1e3 / calls for name, value in seconds.items()}


def random_rows(bench: Bench, rows: int, width: int) -> Tensor:
    return torch.randn(rows, width, device=bench.device).relu().bfloat16()


def product_and_reductions(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    cosines = torch.mm(queries, keys.T)
    return cosines.argmax(1), cosines.argmin(1)


def peers(bench: Bench, queries: Tensor, keys: Tensor) -> dict[str, Work]:
    """The peers are handed rows that are already normalised and converted."""
    dtypes = {"float32": torch.float32}
    if bench.on_gpu:
        dtypes["float16"] = torch.float16
    elif torch.ops.mkldnn._is_mkldnn_bf16_supported():  # elsewhere it is many times slower than float32
        dtypes["bfloat16"] = torch.bfloat16
    return {
        name: partial(
            product_and_reductions, *(normalize(rows.float()).to(dtype) for rows in (queries, keys))
        )
        for name, dtype in dtypes.items()
    }


def measure_search(bench: Bench, shape: tuple[int, int, int], headline: bool = False) -> None:
    rows, key_rows, width = shape
    queries, keys = random_rows(bench, rows, width), random_rows(bench, key_rows, width)
    others = peers(bench, queries, keys)
    ours: dict[str, Work] = {
        precision: partial(torch.ops.gsst.cosine_match, queries, keys, precision)
        for precision in (PRECISIONS if headline else PRECISIONS[:1])
    }
    ours["int8, prepared keys"] = partial(match_prepared, queries, prepare_keys(keys, "int8"))
    works = ours | others
    times = timings(bench, works)

    size = f"{rows:,} x {key_rows:,} x {width:,}"
    for name, work in works.items():
        rate = 2 * rows * key_rows * width / times[name] / 1e9
        note = f"{rate:.3g} TOP/s" + (f"; {bench.extra_megabytes(work):.0f} MB" if headline else "")
        bench.report(f"{size}, {name}{' mm' * (name in others)}", times[name], "ms", note=note)
    target = 1.5 if bench.on_gpu else 2 if build.simd_level == "avx512" else 1
    speed = min(times[name] for name in others) / times["int8"]
    bench.report(f"{size}, int8", speed, "x the faster mm", at_least=target if headline else None)


def measure_loss(bench: Bench, rows: int, key_rows: int) -> None:
    """A geometry step's loss, search included: nine maps in three groups, with gradients for six."""
    maps = [random_rows(bench, rows, 256).requires_grad_(index < 6) for index in range(9)]
    keys = prepare_keys([random_rows(bench, key_rows, 256) for _ in range(9)], "int8")
    joined_keys = torch.cat(keys.maps, 1)
    unit_keys = normalize(joined_keys)

    def with_pytorch() -> Tensor:
        joined = torch.cat(maps, 1)
        found = product_and_reductions(joined.detach(), unit_keys)
        near, far = (
            cosine_similarity(joined.view(rows, 3, -1), joined_keys[index].view(rows, 3, -1), dim=2)
            for index in found
        )
        return (2 - near + far).sum(1).mean()

    works: dict[str, Work] = {"gsst": lambda: torch.autograd.grad(gcfm_loss(maps, keys, (3, 3, 3)), maps[:6])}
    if bench.on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        works["bfloat16 PyTorch"] = lambda: torch.autograd.grad(with_pytorch(), maps[:6])
    for name, time in timings(bench, works).items():
        bench.report(
            f"loss and gradient, {name}", time, "ms", note=f"{bench.extra_megabytes(works[name]):.0f} MB"
        )


@torch.no_grad()
def measure_accuracy(bench: Bench) -> None:
    """On GAST's own features: a render of the fern against three paintings."""
    splats, cameras = real_scene(bench, "fern", 128 if bench.quick else 1008)
    try:
        extractor = Extractor(Vgg16(bench.device), PRESETS["paper"])
    except GsstError as error:
        raise Skipped(f"the lost cosine needs VGG-16: {error}") from error
    view = render(splats, cameras[1], inverse_depth=True)
    queries = extractor.maps(shrink(view.color[0].clamp(0, 1), 2))
    queries += chain(*extractor.depth_features(stretch(view.depth[0]), 2).values())

    losses: dict[Precision, list[Tensor]] = {precision: [] for precision in PRECISIONS}
    for style in STYLES:
        picture = load_image(bench.file(f"styles/{style}.jpg")).to(bench.device)
        picture = resize(picture, (40, 32) if bench.quick else (320, 256))
        keys = [*extractor.maps(picture), *chain(*extractor.depth_features(relief(picture), 1).values())]
        cosines = normalize(torch.cat(queries, 1).float()) @ normalize(torch.cat(keys, 1).float()).T
        best = torch.stack([cosines.amax(1), cosines.amin(1)], 1)
        for precision, lost in losses.items():
            found = torch.stack(match_prepared(queries, prepare_keys(keys, precision)), 1)
            lost.append((cosines.gather(1, found) - best).abs())
    for precision, lost in losses.items():
        nearest, farthest = (torch.cat(lost) == 0).float().mean(0).tolist()
        note = f"same nearest {nearest:.2%}, same farthest {farthest:.2%}"
        bench.report(
            f"largest cosine lost, {precision}", torch.cat(lost).max().item(), "", at_most=2e-3, note=note
        )


def run(bench: Bench) -> None:
    rows, key_rows = (300, 200) if bench.quick else (12_000, 5_120)
    measure_search(bench, (rows, key_rows, 2_304), headline=True)
    measure_search(bench, (rows // 12, key_rows // 5, 768))
    measure_search(bench, (rows * 2, key_rows, 100))
    measure_loss(bench, rows, key_rows)
    measure_accuracy(bench)
