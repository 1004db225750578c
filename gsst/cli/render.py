"""`gsst render`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gsst.cli.flags import flags_of, with_flags
from gsst.cli.options import Before, Device, Force, ViewCameras
from gsst.cli.profile import PROFILE
from gsst.scene.settings import ViewpointSettings
from gsst.viewer.settings import RenderSettings


@with_flags(flags_of(RenderSettings, "Picture"), flags_of(ViewpointSettings, "Without cameras"), PROFILE)
def render(
    scene: Annotated[Path, Argument(help="A splat file, or a trainer's output folder.")],
    output: Annotated[
        Path, Option("--output", "-o", help="An .mp4, a .png or .jpg, or a folder for stills.")
    ],
    before: Before = None,
    cameras: ViewCameras = None,
    device: Device = "auto",
    force: Force = False,
    **settings: Any,
) -> None:
    """Write a video or stills of a scene, in colour or depth, alone or beside the original."""
    from gsst.jobs.show import render_files

    files = render_files(
        scene, output, before=before, cameras=cameras, device=device, force=force, **settings
    )
    logging.getLogger("gsst").info(
        f"Wrote {files[0] if len(files) == 1 else f'{len(files)} stills in {output}'}."
    )
