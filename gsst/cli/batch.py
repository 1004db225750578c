"""`gsst batch`."""

from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console
from typer import Option

from gsst.cli.flags import flags_of, optional, switch, with_flags
from gsst.cli.options import (
    COMPATIBLE,
    DEVICE,
    RERUN,
    SCORING_NETWORKS,
    SEQUENCE_NETWORKS,
    output,
)
from gsst.cli.profile import PROFILE
from gsst.cli.stylize import PAINTING
from gsst.errors import GsstError
from gsst.metrics.settings import EvaluationSettings
from gsst.settings import Keywords

FIRST = ("scene", "style", "output", "preset", "method", "format", "protocol", "config", "resume", "force")

_FLAGS = {
    "scene": Annotated[list[Path], Option(help="A scene, as for gsst-stylize. Repeat it for each.")],
    "style": Annotated[list[Path], Option(help="A picture, or a folder of them. Repeatable.")],
    **output("The folder for SCENE/STYLE.ply and the table."),
    "format": optional(str, "The results' extension, such as ply, spz or sog.", show_default="ply"),
    "protocol": optional(Literal["auto", "gsst", "stylos", "none"], "How to score. auto goes by the method."),
    "force": switch("--force", "Make finished pairs again too."),
    "resume": switch("--resume", "A batch does by default. With --force: replace only what is in conflict."),
}
# As many scores as fit in 80 columns.
_SHOWN = ("subject", "sifid", "patch_distance", "close_subject", "close_sifid", "shape_distance")
_SHOWN_OF_SEQUENCES = ("sifid", "short_rmse", "long_rmse", "artscore")


@with_flags(
    _FLAGS,
    DEVICE,
    RERUN,
    COMPATIBLE,
    PROFILE,
    flags_of(EvaluationSettings, "Scores", prefix="score_"),
    SCORING_NETWORKS,
    SEQUENCE_NETWORKS,
    *PAINTING,
)
def batch(given: Keywords) -> None:
    """Paint every scene in every style, and score them. For many GPUs, use `torchrun --no-python`."""
    from gsst.jobs.batch import BatchSpec, run
    from gsst.metrics.tables import terminal_table
    from gsst.run.ranks import is_leader

    result = run(BatchSpec.of(given))
    if is_leader():
        shown = ("scene", "style", "status", *(_SHOWN if result.protocol == "gsst" else _SHOWN_OF_SEQUENCES))
        Console().print(terminal_table([*result.rows, {"status": "mean", **result.means}], shown))
        if result.failed:
            raise GsstError(
                f"{len(result.failed)} of {len(result.rows)} pairs failed, and the table says why. "
                "The same command tries only those again."
            )
