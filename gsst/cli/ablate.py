"""`gsst ablate`."""

from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console
from typer import Argument, Option

from gsst.cli.flags import optional, read_config, switch, with_flags
from gsst.cli.options import (
    DEVICE,
    SEQUENCE_NETWORKS,
    output,
)
from gsst.cli.train import FLAGS
from gsst.settings import Keywords

_FLAGS = {
    "stage1": Annotated[Path, Argument(help="Stage 1's config, as for gsst train.")],
    "stage2": Annotated[Path, Argument(help="Stage 2's.")],
    "scene": Annotated[list[Path], Option(help="Photos or a video to score on. Repeat it for each scene.")],
    "style": Annotated[list[Path], Option(help="A picture to score with, or a folder of them. Repeatable.")],
    **output("The folder for the models and the table."),
    "data": optional(list[Path], "Training data, in place of the configs'."),
    "styles": optional(list[Path], "Training styles, in place of stage 2's."),
    "which": optional(Literal["both", "blocks", "losses"], "Which ablation to run.", show_default="both"),
    "frames": optional(int, "Evenly spread views of each scene to score.", show_default="16"),
    "lpips": optional(bool, "Also score LPIPS.", show_default="true"),
    "force": switch("--force", "Train finished variants again too."),
    "resume": switch("--resume", "It does by default. With --force: replace only what is in conflict."),
}


@with_flags(_FLAGS, DEVICE, SEQUENCE_NETWORKS)
def ablate(given: Keywords) -> None:
    """Run Stylos's ablations: frame, global and hybrid blocks; image, scene and voxel losses."""
    from gsst.jobs.ablate import AblateSpec, run
    from gsst.metrics.tables import terminal_table
    from gsst.run.ranks import is_leader

    shared = {name: given[name] for name in ("data", "styles") if name in given}
    first, second = (read_config(given[name], FLAGS) | shared for name in ("stage1", "stage2"))
    rows = run(AblateSpec.of(first, second, given))
    if is_leader():
        Console().print(terminal_table(rows))
