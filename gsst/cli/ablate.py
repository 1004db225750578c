"""`gsst ablate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from typer import Argument, Option

from gsst.cli.flags import read_config, with_flags
from gsst.cli.options import SEQUENCE_NETWORKS, Device
from gsst.cli.train import FLAGS


@with_flags(SEQUENCE_NETWORKS)
def ablate(
    stage1: Annotated[Path, Argument(help="Stage 1's config, as for gsst train.")],
    stage2: Annotated[Path, Argument(help="Stage 2's.")],
    scene: Annotated[list[Path], Option(help="Photos or a video to score on. Repeat it for each scene.")],
    style: Annotated[list[Path], Option(help="A picture to score with, or a folder of them. Repeatable.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the models and the table.")],
    data: Annotated[list[Path] | None, Option(help="Training data, in place of the configs'.")] = None,
    styles: Annotated[list[Path] | None, Option(help="Training styles, in place of stage 2's.")] = None,
    which: Annotated[Literal["both", "blocks", "losses"], Option(help="Which ablation to run.")] = "both",
    frames: Annotated[int, Option(help="Evenly spread views of each scene to score.")] = 16,
    lpips: Annotated[bool, Option(help="Also score LPIPS.")] = True,
    force: Annotated[bool, Option("--force", help="Train finished variants again too.")] = False,
    device: Device = "auto",
    **settings: Any,
) -> None:
    """Run Stylos's ablations: frame, global and hybrid blocks; image, scene and voxel losses."""
    given = {name: paths for name, paths in {"data": data, "styles": styles}.items() if paths}
    first, second = (read_config(path, FLAGS) | given for path in (stage1, stage2))
    from gsst.jobs import ablate as pipeline
    from gsst.metrics.tables import terminal_table
    from gsst.run.ranks import is_leader

    settings |= {"which": which, "frames": frames, "lpips": lpips, "force": force, "device": device}
    rows = pipeline.ablate(first, second, scene, style, output, **settings)
    if is_leader():
        Console().print(terminal_table(rows))
