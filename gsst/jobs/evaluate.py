"""`gsst evaluate`: from a stylized scene to scores, a JSON record and a contact sheet, by either protocol."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from PIL import Image

from gsst.errors import GsstError
from gsst.io.cameras import find_cameras, load_cameras
from gsst.io.images import Picture, load_image, load_with_alpha, save_png
from gsst.io.splats import load, split_name
from gsst.jobs.destination import CAMERAS
from gsst.jobs.result import Context
from gsst.jobs.viewpoints import resolve_views
from gsst.metrics.evaluator import Evaluator
from gsst.metrics.geometry import check_same_frame
from gsst.metrics.report import evaluation_sheet, sequence_sheet
from gsst.metrics.scores import PROTOCOL_VERSION, Scores, SequenceScores
from gsst.metrics.sequence import SequenceEvaluator, check_sequence, frames_of
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import RANGE_DEGREES
from gsst.networks import depth
from gsst.pictures.paint import find_paint
from gsst.run.cache import Cache
from gsst.run.device import plain_modes
from gsst.run.memory import on_out_of_memory
from gsst.run.outputs import check_outputs
from gsst.run.progress import progress_bar
from gsst.run.record import Record, write_record
from gsst.scene.cameras import Cameras
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import Keywords, flag, names_of, spec_of

EVALUATION = ".evaluation.json"
VERSIONS = {"gsst": PROTOCOL_VERSION, "stylos": "stylos 1"}
_LONGEST_STYLE_SIDE = 8192
_WORDS = ("none", *depth.SOURCE_WORDS)  # These name no file.


@dataclass(frozen=True, eq=False, kw_only=True)
class _ScoringSpec:
    stylized: Splats | Path
    cameras: Cameras | str | Path | None = None
    output: Path | None = None  # the record; the sheet goes beside it
    force: bool = False
    device: str | torch.device = "auto"
    vgg: str | Path | None = None
    inception: str | Path | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluateSpec(_ScoringSpec):
    scene: Splats | Path  # the original
    style: Picture
    settings: EvaluationSettings
    viewpoints: ViewpointSettings
    style_depth: str | Path = "auto"
    dino: str | Path | None = None
    depth_model: str | Path = depth.DEFAULT_MODEL


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceSpec(_ScoringSpec):
    style: Picture | None = None
    resolution: int | None = None  # None is the cameras' own.
    lpips: bool = True
    raft: str | Path | None = None
    artscore: str | Path | None = None

    def __post_init__(self) -> None:
        EvaluationSettings(
            EvaluationSettings.resolution if self.resolution is None else self.resolution, lpips=self.lpips
        )


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of a result, a contact sheet, and the record as in its JSON file."""

    scores: Scores | SequenceScores
    sheet: Image.Image
    record: Record
    original_scores: Scores | None = None  # of the scene before it was stylized; not in Stylos's protocol


def scoring_spec(protocol: str, given: Keywords, prefix: str = "") -> EvaluateSpec | SequenceSpec:
    """`prefix` is what the command's flags have before the names of `EvaluationSettings`."""
    kind: Any = EvaluateSpec if protocol == "gsst" else SequenceSpec
    for name in given.keys() - names_of(kind):
        name = prefix * (name in names_of(EvaluationSettings)) + name
        raise GsstError(
            f"{flag(name)} does nothing with --protocol {protocol}. Leave it out, or use the other."
        )
    return spec_of(kind, given)


def evaluate(
    stylized: Splats | str | Path,
    original: Splats | str | Path,
    style: Picture,
    cameras: Cameras | str | Path | None = None,
    **settings: Any,
) -> Evaluation:
    """Scores `stylized` from new views between `cameras`. `settings` are named like `gsst evaluate`'s flags.

    With `output`, it writes that JSON file and a PNG.
    """
    return run(
        spec_of(EvaluateSpec, dict(settings, stylized=stylized, scene=original, style=style, cameras=cameras))
    )


def evaluate_sequence(
    stylized: Splats | str | Path,
    cameras: Cameras | str | Path | None = None,
    style: Picture | None = None,
    **settings: Any,
) -> Evaluation:
    """As `evaluate`, by Stylos's protocol: from `cameras`, in their order and by default at their size."""
    return run(spec_of(SequenceSpec, dict(settings, stylized=stylized, cameras=cameras, style=style)))


@plain_modes()
def run(spec: EvaluateSpec | SequenceSpec, cache: Cache | None = None) -> Evaluation:
    context, files = (
        Context(spec.device, cache),
        [spec.output, spec.output.with_suffix(".png")] if spec.output else [],
    )
    if spec.output and spec.output.suffix.lower() != ".json":
        raise GsstError(f"The output {spec.output} must end in .json. The contact sheet goes beside it.")
    if spec.cameras is None and isinstance(spec.stylized, Path) and beside(spec.stylized, CAMERAS).is_file():
        spec = replace(spec, cameras=beside(spec.stylized, CAMERAS))
    inputs = {
        "original" if name == "scene" else name: Path(value)
        for name, value in vars(spec).items()
        if isinstance(value, str | Path) and name not in ("output", "device") and value not in _WORDS
    }
    check_outputs(files, inputs.values(), force=spec.force)
    with on_out_of_memory("Score at a lower resolution."), torch.no_grad():
        if isinstance(spec, EvaluateSpec):
            found = _beside_original(spec, context, files)
        else:
            found = _along_sequence(spec, context, files)
    found.record["inputs"] = {name: str(path) for name, path in inputs.items() if path.exists()}
    if files:
        save_png(found.sheet, files[1])
        write_record(found.record, files[0])
        logging.getLogger("gsst").info(f"Wrote {files[0]} and {files[1]}.")
    return found


def beside(scene: Path, ending: str) -> Path:
    scene = scene.resolve() if scene.is_dir() else scene
    return scene.parent / ((scene.name if scene.is_dir() else split_name(scene)[0]) + ending)


def _read(scene: Splats | Path, context: Context) -> Splats:
    return (scene if isinstance(scene, Splats) else load(scene)).to(context.device)


def _beside_original(spec: EvaluateSpec, context: Context, files: list[Path]) -> Evaluation:
    cache, settings = context.cache, spec.settings
    picture, alpha = cache.get(load_with_alpha, spec.style, _LONGEST_STYLE_SIDE)
    after, before = _read(spec.stylized, context), _read(spec.scene, context)
    check_same_frame(before, after)
    views = resolve_views(
        before, spec.cameras, spec.scene if isinstance(spec.scene, Path) else None, spec.viewpoints
    )
    check_outputs(files, [views.source], force=spec.force)
    found = cache.get(depth.style_depth, picture, spec.style_depth, spec.depth_model, cache)
    paint = cache.get(find_paint, picture, alpha, found.depth)
    networks: dict[str, Any] = {
        "vgg": spec.vgg,
        "inception": spec.inception,
        "dino": spec.dino,
        "cache": cache,
    }
    evaluator = Evaluator(before, views.cameras, paint.image, settings, style_depth=paint.depth, **networks)
    with progress_bar("Evaluating", 2 * settings.frames) as advance:
        scores, original_scores = evaluator.score(after, advance), evaluator.score(before, advance)
    record = context.recorder.record(
        "evaluate",
        protocol=VERSIONS["gsst"],
        gaussians={"original": len(before), "stylized": len(after)},
        cameras=views.facts(),
        settings=asdict(settings),
        style_depth=found.source,
        degrees={name: fmean(each.degrees[name] for each in evaluator.stations) for name in RANGE_DEGREES},
        scores=asdict(scores),
        original_scores=asdict(original_scores),
    )
    return Evaluation(scores, evaluation_sheet(evaluator, after), record, original_scores)


def _along_sequence(spec: SequenceSpec, context: Context, files: list[Path]) -> Evaluation:
    splats, views, cache = _read(spec.stylized, context), spec.cameras, context.cache
    if (
        views is None
        and isinstance(spec.stylized, Path)
        and (found := next(find_cameras(spec.stylized), None))
    ):
        check_outputs(files, [found.source], force=spec.force)
        views = found.cameras
    if views in (None, "none"):
        raise GsstError("Stylos's protocol renders the input views. Give their cameras with --cameras.")
    views = views if isinstance(views, Cameras) else load_cameras(str(views))
    views = views.resized(spec.resolution) if spec.resolution else views
    check_sequence(splats, views)
    picture = None if spec.style is None else cache.get(load_image, spec.style, _LONGEST_STYLE_SIDE)
    networks: dict[str, Any] = {
        name: getattr(spec, name) for name in ("raft", "artscore", "vgg", "inception")
    }
    evaluator = SequenceEvaluator(context.device, lpips=spec.lpips, cache=cache, **networks)
    scores = evaluator.score(frames_of(splats, views), picture)
    record = context.recorder.record(
        "evaluate",
        protocol=VERSIONS["stylos"],
        frames=len(views),
        size=views.sizes[0],
        flow="RAFT" if spec.raft else "DIS",
        scores=asdict(scores),
    )
    return Evaluation(scores, sequence_sheet(evaluator, splats, views), record)
