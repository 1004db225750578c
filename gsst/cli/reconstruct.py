"""`gsst reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import (
    DESTINATION,
    DEVICE,
    output,
)
from gsst.cli.profile import PROFILE
from gsst.reconstruct.settings import ReconstructSettings
from gsst.settings import Keywords

_POSES = "The photos' poses, if they lie elsewhere. With none, they are found anew."


@with_flags(
    {"capture": Annotated[Path, Argument(help="Photos with poses, a folder of photos without, or a video.")]},
    output("The splat. Its extension chooses the format."),
    DEVICE,
    DESTINATION,
    PROFILE,
    {"cameras": optional(str, _POSES, "Reconstruction", "PATH|none")},
    flags_of(ReconstructSettings, "Reconstruction"),
)
def reconstruct(given: Keywords) -> None:
    """Make a splat from photos or a video."""
    from gsst.jobs.reconstruct import ReconstructSpec, run

    run(ReconstructSpec.of(given))
