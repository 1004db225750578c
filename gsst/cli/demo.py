"""`gsst demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gsst.cli.flags import optional, with_flags
from gsst.cli.options import JOB, Device
from gsst.cli.profile import PROFILE

_FLAGS = {name: JOB[name] for name in ("force", "resume", "view", "port")} | {
    "steps": optional(int, "Optimisation steps."),
    "resolution": optional(int, "Long side of the training views, in pixels."),
    "seed": optional(int, "Another seed gives other rocks, clouds and brush strokes."),
}


@with_flags(_FLAGS, PROFILE)
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write in.")] = Path("out"),
    device: Device = "auto",
    **settings: Any,
) -> None:
    """Make a scene and a painting, and paint the one in the style of the other."""
    from gsst.jobs.demo import run_demo

    run_demo(output, device=device, **settings)
