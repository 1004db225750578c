"""`gsst convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gsst.cli.options import Compatible, Force


def convert(
    source: Annotated[
        Path,
        Argument(metavar="INPUT", help="PLY, compressed PLY, SPZ, .splat, SOG, glTF or a trainer's folder."),
    ],
    output: Annotated[
        Path, Argument(metavar="OUTPUT", help="A .ply, .compressed.ply, .spz, .splat or .sog file.")
    ],
    flip: Annotated[
        bool, Option("--flip", help="Turn the scene half a turn about x, if it is upside down.")
    ] = False,
    sh_degree: Annotated[
        int | None, Option(min=0, help="Drop view-dependent colour above this degree.")
    ] = None,
    compatible: Compatible = False,
    force: Force = False,
) -> None:
    """Write a splat in another format, with the same position, scale and axes."""
    from gsst.jobs import convert as pipeline

    pipeline.convert(source, output, flip=flip, sh_degree=sh_degree, compatible=compatible, force=force)
