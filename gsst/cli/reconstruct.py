"""`gsst reconstruct`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import JOB, Device
from gsst.cli.profile import PROFILE
from gsst.reconstruct.settings import ReconstructSettings

_POSES = "The photos' poses, if they lie elsewhere. With none, they are found anew."


@with_flags(
    JOB,
    PROFILE,
    {"cameras": optional(str, _POSES, "Reconstruction", "PATH|none")},
    flags_of(ReconstructSettings, "Reconstruction"),
)
def reconstruct(
    capture: Annotated[Path, Argument(help="Photos with poses, a folder of photos without, or a video.")],
    output: Annotated[Path, Option("--output", "-o", help="The splat. Its extension chooses the format.")],
    device: Device = "auto",
    **settings: Any,
) -> None:
    """Make a splat from photos or a video."""
    from gsst.jobs.reconstruct import reconstruct_capture

    reconstruct_capture(capture, output, device=device, **settings)
