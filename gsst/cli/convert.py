"""`gsst convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gsst.cli.flags import optional, switch, with_flags
from gsst.cli.options import (
    COMPATIBLE,
    FORCE,
)
from gsst.settings import Keywords, spec_of

_FLAGS = {
    "source": Annotated[
        Path,
        Argument(metavar="INPUT", help="PLY, compressed PLY, SPZ, .splat, SOG, glTF or a trainer's folder."),
    ],
    "output": Annotated[
        Path, Argument(metavar="OUTPUT", help="A .ply, .compressed.ply, .spz, .splat or .sog file.")
    ],
    "flip": switch("--flip", "Turn the scene half a turn about x, if it is upside down."),
    "sh_degree": optional(int, "Drop view-dependent colour above this degree.", min=0),
}


@with_flags(_FLAGS, COMPATIBLE, FORCE)
def convert(given: Keywords) -> None:
    """Write a splat in another format, with the same position, scale and axes."""
    from gsst.jobs.convert import ConvertSpec, run

    run(spec_of(ConvertSpec, given))
