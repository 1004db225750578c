"""`gsst train`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gsst.cli.flags import Flags, flags_of, optional, with_flags
from gsst.cli.options import JOB, Device
from gsst.cli.profile import PROFILE
from gsst.stylos.training.settings import (
    DataSettings,
    LossSettings,
    ModelSettings,
    NetworkSettings,
    RunSettings,
)

_HELP = {entry.name: entry.metadata["help"] for entry in (*fields(RunSettings), *fields(NetworkSettings))}

Data = Annotated[list[Path], Option(help="A folder of frames, or of scenes at any depth. Repeatable.")]
Output = Annotated[Path, Option("--output", "-o", help="The folder for the checkpoint and its logs.")]

# Everything that a training config may hold.
FLAGS: Flags = {
    "data": Data,
    "output": Output,
    "styles": optional(list[Path], "For stage 2: a folder of paintings, or one. Repeatable."),
    "device": Device,
    **{name: JOB[name] for name in ("force", "resume", "save_every")},
    "log_every": optional(int, "Steps between TensorBoard's scalars; 0 writes none.", show_default="10"),
    **flags_of(RunSettings, "Run"),
    "start": optional(str, _HELP["start"], "Run", "vggt|scratch|PATH", show_default="vggt"),
    **flags_of(DataSettings, "Data"),
    **flags_of(LossSettings, "Losses"),
    **{
        entry.name: optional(str, _HELP[entry.name], "Networks", "NAME|PATH")
        for entry in fields(NetworkSettings)
    },
    **flags_of(ModelSettings, "A new model"),
}


@with_flags(FLAGS, PROFILE)
def train(data: Data, output: Output, **settings: Any) -> None:
    """Train or fine-tune Stylos. For many GPUs, start it with `torchrun --no-python`."""
    from gsst.jobs import train as pipeline

    pipeline.train(data, output, **settings)
