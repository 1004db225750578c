"""`gsst convert`, without torch."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gsst.io.splats import find_splat_file, formats
from gsst.run.outputs import check_outputs


@dataclass(frozen=True)
class ConvertSpec:
    source: Path
    output: Path
    flip: bool = False
    sh_degree: int | None = None
    compatible: bool = False
    force: bool = False


def run(spec: ConvertSpec) -> None:
    formats.check_format(spec.output)
    check_outputs([spec.output], [spec.source, find_splat_file(spec.source)], force=spec.force)
    scene = formats.read(spec.source, flip=spec.flip)
    if spec.sh_degree is not None:
        scene = scene.with_degree(min(spec.sh_degree, scene.sh_degree))
    formats.write(scene, spec.output, compatible=spec.compatible)
    logging.getLogger("gsst").info(f"Wrote {len(scene):,} Gaussians to {spec.output}.")
