"""`gsst render`."""

import logging

from gsst.cli.flags import flags_of, with_flags
from gsst.cli.options import FORCE, SHOWN, output
from gsst.cli.profile import PROFILE
from gsst.scene.settings import ViewpointSettings
from gsst.settings import Keywords, spec_of
from gsst.viewer.settings import RenderSettings


@with_flags(
    output("An .mp4, a .png or .jpg, or a folder for stills."),
    SHOWN,
    FORCE,
    PROFILE,
    flags_of(RenderSettings, "Picture"),
    flags_of(ViewpointSettings, "Without cameras"),
)
def render(given: Keywords) -> None:
    """Write a video or stills of a scene, in colour or depth, alone or beside the original."""
    from gsst.jobs.show import RenderSpec, run_render

    files = run_render(spec_of(RenderSpec, given))
    written = files[0] if len(files) == 1 else f"{len(files)} stills in {given['output']}"
    logging.getLogger("gsst").info(f"Wrote {written}.")
