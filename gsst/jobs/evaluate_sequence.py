"""From a stylized scene and its input cameras to the Stylos paper's scores, a record and a contact sheet."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.cameras import find_cameras, load_cameras
from gsst.io.images import Picture, load_image, save_png
from gsst.io.splats import load
from gsst.jobs.evaluate import LONGEST_STYLE_SIDE, output_files
from gsst.metrics.scores import SequenceScores
from gsst.metrics.sequence import GAPS, SHORTEST_SIDE, SequenceEvaluator, frame_of
from gsst.metrics.settings import EvaluationSettings
from gsst.pictures.sheets import contact_sheet
from gsst.run.cache import kept
from gsst.run.device import choose_device
from gsst.run.memory import on_out_of_memory
from gsst.run.outputs import check_outputs
from gsst.run.progress import progress_bar
from gsst.run.record import Recorder, write_record
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.scene.visibility import check_cameras

SEQUENCE_PROTOCOL = "stylos 1"

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class SequenceEvaluation:
    scores: SequenceScores
    sheet: Image.Image
    record: dict[str, Any]


@torch.no_grad()
def evaluate_sequence(
    stylized: Splats | str | Path,
    cameras: Cameras | str | Path | None = None,
    style: Picture | None = None,
    *,
    output: str | Path | None = None,
    force: bool = False,
    device: str | torch.device = "auto",
    resolution: int | None = None,
    lpips: bool = True,
    **networks: str | Path | None,
) -> SequenceEvaluation:
    """Scores `stylized` from `cameras`, in their order and by default at their size.

    `networks` are `raft`, `artscore`, `vgg` and `inception`. With `output`, writes that JSON file and a PNG.
    """
    EvaluationSettings(EvaluationSettings.resolution if resolution is None else resolution, lpips=lpips)
    recorder, files = Recorder(choose_device(device)), output_files(output)
    given = {"stylized": stylized, "cameras": cameras, "style": style, **networks}
    paths = {name: Path(value) for name, value in given.items() if isinstance(value, str | Path)}
    check_outputs(files, paths.values(), force=force)
    with on_out_of_memory("Lower --resolution."):
        splats = (stylized if isinstance(stylized, Splats) else load(stylized)).to(recorder.device)
        views, source = _input_views(cameras, paths.get("stylized"), resolution)
        check_outputs(files, [source], force=force)
        check_cameras(splats, views)  # A blank sequence would be perfectly consistent.
        if len(views) <= GAPS["long"]:
            logger.warning(f"Long-range scores need {GAPS['long'] + 1} views, and there are {len(views)}.")
        picture = None if style is None else kept(load_image, style, LONGEST_STYLE_SIDE)
        evaluator = SequenceEvaluator(recorder.device, lpips=lpips, **networks)
        scores = evaluator.score(_frames(splats, views), picture)
        sheet = _sheet(evaluator, splats, views)

    record = recorder.record(
        "evaluate",
        protocol=SEQUENCE_PROTOCOL,
        inputs={name: str(path) for name, path in paths.items()},
        frames=len(views),
        size=views.sizes[0],
        flow="RAFT" if networks.get("raft") else "DIS",
        scores=asdict(scores),
    )
    if files:
        save_png(sheet, files[1])
        write_record(record, files[0])
        logger.info(f"Wrote {files[0]} and {files[1]}.")
    return SequenceEvaluation(scores, sheet, record)


def _input_views(
    given: Cameras | str | Path | None, scene: Path | None, resolution: int | None
) -> tuple[Cameras, Path | None]:
    if isinstance(given, Cameras):
        cameras, source = given, None
    elif given not in (None, "none"):
        cameras, source = load_cameras(Path(given)), Path(given)
    elif given is None and scene and (found := next(find_cameras(scene), None)):
        cameras, source = found.cameras, found.source
    else:
        raise GsstError("Stylos's protocol renders the input views. Give their cameras with --cameras.")
    cameras = cameras if resolution is None else cameras.resized(resolution)
    if len(set(cameras.sizes)) > 1:
        raise GsstError("Stylos's protocol compares frames of one size, and these cameras have several.")
    if min(cameras.sizes[0]) < SHORTEST_SIDE:
        width, height = cameras.sizes[0]
        raise GsstError(f"Views of {width}x{height} pixels are too small to score. Raise --resolution.")
    return cameras, source


def _frames(splats: Splats, cameras: Cameras) -> Iterator[Tensor]:
    with progress_bar("Evaluating", len(cameras)) as advance:
        for view in range(len(cameras)):
            yield frame_of(splats, cameras[view])
            advance()


def _sheet(evaluator: SequenceEvaluator, splats: Splats, cameras: Cameras) -> Image.Image:
    """A row for each gap's first pair."""
    first = frame_of(splats, cameras[0])
    cells: list[tuple[str, Tensor]] = []
    for gap in (gap for gap in GAPS.values() if gap < len(cameras)):
        splat, seen = evaluator.pair(first, frame_of(splats, cameras[gap]))
        cells += [
            ("frame 0", first),
            ("carried", splat),
            (f"frame {gap}", seen),
            ("error", (splat - seen).abs()),
        ]
    labels, pictures = zip(*cells or [("frame 0", first)], strict=True)
    cell = cameras[0].resized(EvaluationSettings.resolution).sizes[0]
    return contact_sheet(
        [picture / 255 for picture in pictures], labels, columns=min(4, len(labels)), cell=cell
    )
