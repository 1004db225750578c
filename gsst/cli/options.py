"""Flags that several subcommands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gsst.cli.flags import optional, switch


def output(help: str, kind: Any = Path, **option: Any) -> dict[str, Any]:
    return {"output": Annotated[kind, Option("--output", "-o", help=help, **option)]}


DEVICE = {"device": optional(str, "auto, cpu, cuda or cuda:N.", show_default="auto")}
FORCE = {"force": switch("--force", "Replace existing output files. An input is never replaced.")}
RERUN = FORCE | {
    "resume": switch("--resume", "Go on from a checkpoint, and leave a finished result alone."),
    "save_every": optional(float, "Seconds between checkpoints.", show_default="30 or more"),
}
COMPATIBLE = {
    "compatible": optional(
        bool, "Write what strict importers such as Unity's need: degree 3, no extra columns, SPZ version 2."
    )
}
LIVE = {
    "view": switch("--view", "Show the run live in the browser."),
    "port": optional(int, "The port of --view.", show_default="8080"),
}
DESTINATION = (
    RERUN | COMPATIBLE | LIVE | {"video": optional(Path, "Also write an MP4 that circles the result.")}
)
SHOWN = DEVICE | {
    "scene": Annotated[Path, Argument(help="A splat file, or a trainer's output folder.")],
    "before": optional(Path, "The original scene, to compare with."),
    "cameras": optional(
        str, "Cameras to look from. By default, those beside the scene, or new ones.", metavar="PATH|none"
    ),
}
SCORING_NETWORKS = {
    "inception": optional(str, "Other Inception v3 weights.", "Scores", "NAME|PATH"),
    "dino": optional(str, "Another DINOv2 model, for the subject scores.", "Scores", "NAME|PATH"),
}
SEQUENCE_NETWORKS = {
    "raft": optional(
        Path, "torchvision's RAFT weights. Without them the flow is OpenCV's DIS.", "Stylos's protocol"
    ),
    "artscore": optional(
        Path, "The ArtScore checkpoint. Without it there is no ArtScore.", "Stylos's protocol"
    ),
}
