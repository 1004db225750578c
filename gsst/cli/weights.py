"""`gsst weights`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def weights(
    folder: Annotated[Path, Argument(help="The folder to fill.")],
    metrics: Annotated[
        bool, Option("--metrics", help="Add what `gsst evaluate` needs (140 MB more).")
    ] = False,
    depth: Annotated[bool, Option("--depth", help="Add the model for the style's depth.")] = False,
    force: Annotated[bool, Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Save the pretrained weights that GAST needs (7 MB), to carry to a machine with no network.

    There, set the environment variable `GSST_WEIGHTS` to the folder.
    """
    from gsst.networks.offline import save_offline_weights

    files = save_offline_weights(folder, metrics=metrics, depth_model=depth, force=force)
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    logging.getLogger("gsst").info(f"Wrote {megabytes:.0f} MB in {folder}. Set GSST_WEIGHTS to it.")
