"""Flags that several subcommands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gsst.cli.flags import optional

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Force = Annotated[bool, Option("--force", help="Replace existing output files. An input is never replaced.")]
_COMPATIBLE = "Write what strict importers such as Unity's need: degree 3, no extra columns, SPZ version 2."
Compatible = Annotated[bool, Option("--compatible", help=_COMPATIBLE)]
Before = Annotated[Path | None, Option(help="The original scene, to compare with.")]
ViewCameras = Annotated[
    str | None,
    Option(
        metavar="PATH|none", help="Cameras to look from. By default, those beside the scene, or new ones."
    ),
]

DINO = {"dino": optional(str, "Another DINOv2 model, for the subject scores.", "Scores", "NAME|PATH")}

SEQUENCE_NETWORKS = {
    "raft": optional(
        Path, "torchvision's RAFT weights. Without them the flow is OpenCV's DIS.", "Stylos's protocol"
    ),
    "artscore": optional(
        Path, "The ArtScore checkpoint. Without it there is no ArtScore.", "Stylos's protocol"
    ),
}

# The fields of gsst.jobs.destination.Destination, for `with_flags`.
JOB = {
    "force": Force,
    "resume": Annotated[bool, Option("--resume", help="Go on from the checkpoint beside the output.")],
    "compatible": optional(bool, _COMPATIBLE),
    "save_every": optional(float, "Seconds between checkpoints.", show_default="30 or more"),
    "video": optional(Path, "Also write an MP4 that circles the result."),
    "view": Annotated[bool, Option("--view", help="Show the run live in the browser.")],
    "port": optional(int, "The port of --view.", show_default="8080"),
}
