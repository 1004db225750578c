"""`gsst evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from typer import Argument, Option

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import DINO, SEQUENCE_NETWORKS, Device, Force
from gsst.cli.profile import PROFILE
from gsst.errors import GsstError
from gsst.metrics.settings import EvaluationSettings
from gsst.scene.settings import ViewpointSettings
from gsst.settings import names_of

_SUBJECT_AND_SHAPE = DINO | {
    "style_depth": optional(
        str,
        "The depth that shape is scored against. Give the one that was painted with.",
        "Scores",
        "auto|model|relief|PATH",
        show_default="auto",
    ),
    "depth_model": optional(str, "Another Depth Anything V2 model.", "Scores", "NAME|PATH"),
}


@with_flags(
    flags_of(EvaluationSettings, "Protocol"),
    _SUBJECT_AND_SHAPE,
    SEQUENCE_NETWORKS,
    flags_of(ViewpointSettings, "Without cameras"),
    PROFILE,
)
def evaluate(
    stylized: Annotated[Path, Argument(help="The stylized splat, from gsst or any other tool.")],
    scene: Annotated[Path | None, Option(help="The splat that it was made from.")] = None,
    style: Annotated[Path | None, Option(help="The style picture.")] = None,
    protocol: Annotated[
        Literal["gsst", "stylos"],
        Option(help="stylos is that paper's: the input views, paired by optical flow. It needs no --scene."),
    ] = "gsst",
    cameras: Annotated[
        str | None,
        Option(
            metavar="none|PATH", help="The cameras that were trained on. Default: found beside either splat."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The JSON file; a PNG goes beside it. Default: NAME.evaluation.json."),
    ] = None,
    vgg: Annotated[str | None, Option(metavar="NAME|PATH", help="Other VGG-16 weights.")] = None,
    inception: Annotated[str | None, Option(metavar="NAME|PATH", help="Other Inception v3 weights.")] = None,
    device: Device = "auto",
    force: Force = False,
    **settings: Any,
) -> None:
    """Score a stylized splat from new views: subject, style, close-ups, shape and consistency."""
    gsst_only = ["scene", "frames", *_SUBJECT_AND_SHAPE, *names_of(ViewpointSettings)]
    for name in gsst_only if protocol == "stylos" else SEQUENCE_NETWORKS:
        if {"scene": scene, **settings}.get(name) is not None:
            raise GsstError(
                f"--{name.replace('_', '-')} does nothing with --protocol {protocol}. "
                "Leave it out, or use the other."
            )
    if protocol == "gsst" and not (scene and style):
        raise GsstError(
            "Give the original with --scene and the painting with --style, or use --protocol stylos."
        )
    from gsst.jobs import evaluate as pipeline
    from gsst.jobs.evaluate_sequence import evaluate_sequence
    from gsst.metrics.report import score_table

    output = output or pipeline.default_output(stylized)
    settings |= {"output": output, "force": force, "device": device, "vgg": vgg, "inception": inception}
    if scene and style:
        result = pipeline.evaluate(stylized, scene, style, cameras, **settings)
        caption = f"Protocol {result.record['protocol']}. Style depth: {result.record['style_depth']}."
        table = score_table({"Original": result.original_scores, "Stylized": result.scores}, caption)
    else:
        sequence = evaluate_sequence(stylized, cameras, style, **settings)
        table = score_table({"Stylized": sequence.scores}, f"Protocol {sequence.record['protocol']}.")
    Console().print(table)
