"""`gsst train`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Option

from gsst.cli.flags import Flags, flags_of, optional, with_flags
from gsst.cli.options import DEVICE, RERUN, output
from gsst.cli.profile import PROFILE
from gsst.settings import Keywords
from gsst.stylos.training.settings import (
    DataSettings,
    LossSettings,
    ModelSettings,
    NetworkSettings,
    RunSettings,
)

_HELP = {entry.name: entry.metadata["help"] for entry in (*fields(RunSettings), *fields(NetworkSettings))}

FIRST = (
    "data",
    "output",
    "styles",
    "config",
    "stage",
    "recipe",
    "start",
    "steps",
    "images",
    "resume",
    "force",
)

# Everything that a training config may hold.
FLAGS: Flags = {
    "data": Annotated[list[Path], Option(help="A folder of frames, or of scenes at any depth. Repeatable.")],
    **output("The folder for the checkpoint and its logs."),
    "styles": optional(list[Path], "For stage 2: a folder of paintings, or one. Repeatable."),
    **DEVICE,
    **RERUN,
    "log_every": optional(int, "Steps between TensorBoard's scalars; 0 writes none.", show_default="10"),
    **flags_of(RunSettings, "Run"),
    "start": optional(str, _HELP["start"], "Run", "vggt|scratch|NAME|PATH", show_default="vggt"),
    **flags_of(DataSettings, "Data"),
    **flags_of(LossSettings, "Losses"),
    **{
        entry.name: optional(str, _HELP[entry.name], "Networks", "NAME|PATH")
        for entry in fields(NetworkSettings)
    },
    **flags_of(ModelSettings, "A new model"),
}


@with_flags(FLAGS, PROFILE)
def train(given: Keywords) -> None:
    """Train or fine-tune Stylos. For many GPUs, start it with `torchrun --no-python`."""
    from gsst.jobs.train import TrainSpec, run

    run(TrainSpec.of(given))
