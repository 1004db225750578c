"""`gsst view`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from gsst.cli.flags import flags_of, with_flags
from gsst.cli.options import Before, Device, ViewCameras
from gsst.scene.settings import ViewpointSettings
from gsst.viewer.settings import ServerSettings


@with_flags(flags_of(ServerSettings, "Server"), flags_of(ViewpointSettings, "Without cameras"))
def view(
    scene: Annotated[Path, Argument(help="A splat file, or a trainer's output folder.")],
    before: Before = None,
    cameras: ViewCameras = None,
    device: Device = "auto",
    **settings: Any,
) -> None:
    """Look round a scene in the browser, with a switch between before and after."""
    from gsst.jobs import show

    with show.view(scene, before=before, cameras=cameras, device=device, **settings) as live:
        logging.getLogger("gsst").info("Press Ctrl-C to stop.")
        live.wait()
