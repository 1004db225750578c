"""`gsst view`."""

import logging

from gsst.cli.flags import flags_of, with_flags
from gsst.cli.options import SHOWN
from gsst.scene.settings import ViewpointSettings
from gsst.settings import Keywords, spec_of
from gsst.viewer.settings import ServerSettings


@with_flags(SHOWN, flags_of(ServerSettings, "Server"), flags_of(ViewpointSettings, "Without cameras"))
def view(given: Keywords) -> None:
    """Look round a scene in the browser, with a switch between before and after."""
    from gsst.jobs.show import ViewSpec, run_view

    with run_view(spec_of(ViewSpec, given)) as live:
        logging.getLogger("gsst").info("Press Ctrl-C to stop.")
        live.wait()
