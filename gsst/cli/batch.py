"""`gsst batch`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from typer import Option

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import DINO, SEQUENCE_NETWORKS, Device
from gsst.cli.stylize import FLAG_GROUPS
from gsst.errors import GsstError
from gsst.gast.settings import PRESETS
from gsst.metrics.settings import EvaluationSettings

Scenes = Annotated[list[Path], Option(help="A scene, as for gsst-stylize. Repeat it for each.")]
Styles = Annotated[list[Path], Option(help="A picture, or a folder of them. Repeatable.")]

_FOR_ONE_RUN = ("resume", "video", "view", "port", "style_weight")
# As many scores as fit in 80 columns.
_SHOWN = ("subject", "sifid", "patch_distance", "close_subject", "close_sifid", "shape_distance")
_SHOWN_OF_SEQUENCES = ("sifid", "short_rmse", "long_rmse", "artscore")


@with_flags(
    flags_of(EvaluationSettings, "Scores", prefix="score_"),
    {"inception": optional(str, "Other Inception v3 weights.", "Scores", "NAME|PATH")},
    DINO,
    SEQUENCE_NETWORKS,
    *({name: flag for name, flag in group.items() if name not in _FOR_ONE_RUN} for group in FLAG_GROUPS),
)
def batch(
    scene: Scenes,
    style: Styles,
    output: Annotated[Path, Option("--output", "-o", help="The folder for SCENE/STYLE.ply and the table.")],
    method: Annotated[str, Option(help="gast or stylos.")] = "gast",
    preset: Annotated[str, Option(help=f"One of {', '.join(PRESETS)}.")] = "standard",
    format: Annotated[str, Option(help="The results' extension, such as ply, spz or sog.")] = "ply",
    protocol: Annotated[
        Literal["auto", "gsst", "stylos", "none"], Option(help="How to score. auto goes by the method.")
    ] = "auto",
    force: Annotated[bool, Option("--force", help="Make finished pairs again too.")] = False,
    device: Device = "auto",
    **settings: Any,
) -> None:
    """Paint every scene in every style, and score them. For many GPUs, use `torchrun --no-python`."""
    from gsst.jobs.batch import stylize_batch
    from gsst.metrics.tables import terminal_table
    from gsst.run.ranks import is_leader

    settings |= {"method": method, "preset": preset, "format": format, "force": force, "device": device}
    result = stylize_batch(scene, style, output, protocol=protocol, **settings)
    if is_leader():
        shown = ("scene", "style", "status", *(_SHOWN if result.protocol == "gsst" else _SHOWN_OF_SEQUENCES))
        Console().print(terminal_table([*result.rows, {"status": "mean", **result.means}], shown))
        if result.failed:
            raise GsstError(
                f"{len(result.failed)} of {len(result.rows)} pairs failed, and the table says why. "
                "The same command tries only those again."
            )
