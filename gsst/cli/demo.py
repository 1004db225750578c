"""`gsst demo`."""

from pathlib import Path

from gsst.cli.flags import optional, with_flags
from gsst.cli.options import (
    DEVICE,
    LIVE,
    RERUN,
    output,
)
from gsst.cli.profile import PROFILE
from gsst.cli.stylize import PAINTING
from gsst.settings import Keywords

FIRST = ("output", "steps", "resolution", "seed", "device", "view", "resume", "force")

_FLAGS = output("The folder to write in.", Path | None, show_default="out") | {
    "steps": optional(int, "Optimisation steps."),
    "resolution": optional(int, "Long side of the training views, in pixels."),
    "seed": optional(int, "Another seed gives other rocks, clouds and brush strokes."),
}


@with_flags(_FLAGS, DEVICE, RERUN, LIVE, PROFILE, *PAINTING)
def demo(given: Keywords) -> None:
    """Make a scene and a painting, and paint the one in the style of the other."""
    from gsst.jobs.demo import demo_spec, run

    run(demo_spec(given))
