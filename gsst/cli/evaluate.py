"""`gsst evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console
from typer import Argument

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import (
    DEVICE,
    FORCE,
    SCORING_NETWORKS,
    SEQUENCE_NETWORKS,
    output,
)
from gsst.cli.profile import PROFILE
from gsst.metrics.settings import EvaluationSettings
from gsst.scene.settings import ViewpointSettings
from gsst.settings import Keywords

_FLAGS = {
    "stylized": Annotated[Path, Argument(help="The stylized splat, from gsst or any other tool.")],
    "scene": optional(Path, "The splat that it was made from."),
    "style": optional(Path, "The style picture."),
    "protocol": optional(
        Literal["gsst", "stylos"],
        "stylos is that paper's: the input views, paired by optical flow. It needs no --scene.",
        show_default="gsst",
    ),
    "cameras": optional(
        str, "The cameras that were trained on. Default: found beside either splat.", metavar="none|PATH"
    ),
    **output("The JSON file; a PNG goes beside it. Default: NAME.evaluation.json.", Path | None),
    "style_depth": optional(
        str,
        "The depth that shape is scored against. Give the one that was painted with.",
        "Scores",
        "auto|model|relief|PATH",
        show_default="auto",
    ),
    "depth_model": optional(str, "Another Depth Anything V2 model.", "Scores", "NAME|PATH"),
    "vgg": optional(str, "Other VGG-16 weights.", "Scores", "NAME|PATH"),
}


@with_flags(
    _FLAGS,
    DEVICE,
    FORCE,
    PROFILE,
    flags_of(EvaluationSettings, "Protocol"),
    SCORING_NETWORKS,
    SEQUENCE_NETWORKS,
    flags_of(ViewpointSettings, "Without cameras"),
)
def evaluate(given: Keywords) -> None:
    """Score a stylized splat from new views: subject, style, close-ups, shape and consistency."""
    from gsst.jobs.evaluate import EVALUATION, beside, run, scoring_spec
    from gsst.metrics.report import score_table

    given = {"output": beside(given["stylized"], EVALUATION), **given}
    result = run(scoring_spec(given.pop("protocol", "gsst"), given))
    columns, caption = {"Stylized": result.scores}, f"Protocol {result.record['protocol']}."
    if result.original_scores:
        columns = {"Original": result.original_scores, **columns}
        caption += f" Style depth: {result.record['style_depth']}."
    Console().print(score_table(columns, caption))
