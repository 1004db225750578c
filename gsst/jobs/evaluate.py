"""From a stylized scene, its original and its style to scores, a JSON record and a contact sheet."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from PIL import Image

from gsst.errors import GsstError
from gsst.io.images import Picture, load_with_alpha, save_png
from gsst.io.splats import load, split_name
from gsst.jobs.destination import CAMERAS
from gsst.jobs.viewpoints import resolve_views
from gsst.metrics.evaluator import Evaluator
from gsst.metrics.geometry import check_same_frame
from gsst.metrics.report import evaluation_sheet
from gsst.metrics.scores import PROTOCOL_VERSION, Scores
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import RANGE_DEGREES
from gsst.networks import depth
from gsst.pictures.paint import find_paint
from gsst.run.cache import kept
from gsst.run.device import choose_device
from gsst.run.memory import on_out_of_memory
from gsst.run.outputs import check_outputs
from gsst.run.progress import progress_bar
from gsst.run.record import Recorder, write_record
from gsst.scene.cameras import Cameras
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import names_of, pick, refuse_unknown

LONGEST_STYLE_SIDE = 8192


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: Scores
    original_scores: Scores  # of the scene before it was stylized
    sheet: Image.Image
    record: dict[str, Any]


def evaluate(
    stylized: Splats | str | Path,
    original: Splats | str | Path,
    style: Picture,
    cameras: Cameras | str | Path | None = None,
    *,
    style_depth: str | Path = "auto",
    output: str | Path | None = None,
    force: bool = False,
    device: str | torch.device = "auto",
    vgg: str | Path | None = None,
    inception: str | Path | None = None,
    dino: str | Path | None = None,
    depth_model: str | Path = depth.DEFAULT_MODEL,
    **settings: Any,
) -> Evaluation:
    """Scores `stylized` from new views between `cameras`. With `output`, writes that JSON file and a PNG.

    `style_depth` is auto, model, relief or a file, as for `stylize`. Shape is scored against it.
    `settings` are the fields of `EvaluationSettings` and, where there are no cameras, of `ViewpointSettings`.
    """
    refuse_unknown(settings, names_of(EvaluationSettings, ViewpointSettings))
    chosen = EvaluationSettings(**pick(EvaluationSettings, settings))
    viewpoints = ViewpointSettings(**pick(ViewpointSettings, settings))
    recorder = Recorder(choose_device(device))
    given = {"stylized": stylized, "original": original, "style": style}
    if style_depth not in depth.SOURCE_WORDS:
        given["style_depth"] = style_depth
    paths = {name: Path(value) for name, value in given.items() if isinstance(value, str | Path)}
    if cameras is None and "stylized" in paths and (trained := _beside(paths["stylized"], CAMERAS)).is_file():
        cameras = trained
    files = output_files(output)
    check_outputs(
        files, [*paths.values(), Path(cameras) if isinstance(cameras, str | Path) else None], force=force
    )

    with on_out_of_memory("Lower --resolution."):
        picture, alpha = kept(load_with_alpha, style, LONGEST_STYLE_SIDE)
        after, before = (
            (scene if isinstance(scene, Splats) else load(scene)).to(recorder.device)
            for scene in (stylized, original)
        )
        check_same_frame(before, after)
        views = resolve_views(before, cameras, paths.get("original"), viewpoints)
        check_outputs(files, [views.source], force=force)
        found = kept(depth.style_depth, picture, style_depth, depth_model)
        paint = kept(find_paint, picture, alpha, found.depth)
        evaluator = Evaluator(
            before,
            views.cameras,
            paint.image,
            chosen,
            style_depth=paint.depth,
            vgg=vgg,
            inception=inception,
            dino=dino,
        )
        with progress_bar("Evaluating", 2 * chosen.frames) as advance:
            scores, original_scores = evaluator.score(after, advance), evaluator.score(before, advance)
        sheet = evaluation_sheet(evaluator, after)

    record = recorder.record(
        "evaluate",
        protocol=PROTOCOL_VERSION,
        inputs={name: str(path) for name, path in paths.items()},
        gaussians={"original": len(before), "stylized": len(after)},
        cameras=views.facts(),
        settings=asdict(chosen),
        style_depth=found.source,
        degrees={
            name: fmean(station.degrees[name] for station in evaluator.stations) for name in RANGE_DEGREES
        },
        scores=asdict(scores),
        original_scores=asdict(original_scores),
    )
    if files:
        save_png(sheet, files[1])
        write_record(record, files[0])
        logging.getLogger("gsst").info(f"Wrote {files[0]} and {files[1]}.")
    return Evaluation(scores, original_scores, sheet, record)


def default_output(stylized: Path) -> Path:
    return _beside(stylized, ".evaluation.json")


def _beside(scene: Path, ending: str) -> Path:
    scene = scene.resolve() if scene.is_dir() else scene
    return scene.parent / ((scene.name if scene.is_dir() else split_name(scene)[0]) + ending)


def output_files(output: str | Path | None) -> list[Path]:
    if output is None:
        return []
    if Path(output).suffix.lower() != ".json":
        raise GsstError(f"The output {output} must end in .json. The contact sheet goes beside it.")
    return [Path(output), Path(output).with_suffix(".png")]
