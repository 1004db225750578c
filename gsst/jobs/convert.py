"""From one splat format to another, without torch."""

import logging
from pathlib import Path

from gsst.io.splats import formats
from gsst.io.splats.folders import find_splat_file
from gsst.run.outputs import check_outputs


def convert(
    source: Path,
    output: Path,
    *,
    flip: bool = False,
    sh_degree: int | None = None,
    compatible: bool = False,
    force: bool = False,
) -> None:
    formats.check_format(output)
    check_outputs([output], [source, find_splat_file(source)], force=force)
    scene = formats.read(source, flip=flip)
    if sh_degree is not None:
        scene = scene.with_degree(min(sh_degree, scene.sh_degree))
    formats.write(scene, output, compatible=compatible)
    logging.getLogger("gsst").info("Wrote %s Gaussians to %s.", f"{len(scene):,}", output)
