"""`gsst.stylize` and `gsst.stylize_file`."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from gsst.errors import GsstError
from gsst.gast.settings import GastSettings
from gsst.io.splats import split_name
from gsst.jobs import gast
from gsst.jobs.destination import Destination
from gsst.jobs.request import Request
from gsst.jobs.result import Result
from gsst.jobs.styles import Look
from gsst.run.device import choose_device
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.settings import names_of, pick, refuse_unknown

# Method NAME is the module gsst/jobs/NAME.py, with `run(request)` and the names of its `SETTINGS`.
METHODS = ("gast", "stylos")


def stylize(
    splats: Splats,
    style: Any,
    cameras: Cameras | str | Path | None = None,
    preset: str | GastSettings = "standard",
    *,
    device: str | torch.device = "auto",
    **settings: Any,
) -> Result:
    """Paints a scene in memory with GAST. The result is on the device of `splats`, which are not changed.

    `style` is a path, a PIL image, an [H, W, 3] array or tensor, or a list of those. Without `cameras`,
    viewpoints are chosen from the scene. `settings` are named like the flags of `gsst-stylize`. Ctrl-C raises
    `gsst.Stopped`, a KeyboardInterrupt whose `result` is the result so far.
    """
    if not isinstance(splats, Splats):
        raise GsstError(
            f"gsst.stylize takes Splats, not {type(splats).__name__}. Read a file with gsst.load."
        )
    refuse_unknown(settings, [*names_of(Look), *gast.PAINT_SETTINGS, "cameras", "preset", "device"])
    look = Look(style, **pick(Look, settings))
    return gast.run(Request(None, look, None, choose_device(device), preset, cameras, settings), splats)


def stylize_file(
    scene: str | Path,
    style: Any,
    output: str | Path | None = None,
    *,
    method: str = "gast",
    preset: str | GastSettings = "standard",
    cameras: Cameras | str | Path | None = None,
    device: str | torch.device = "auto",
    **settings: Any,
) -> Result:
    """All that `gsst-stylize` does, with its flags as keywords: output files, checkpoints and captures."""
    request = file_request(scene, style, output, method, preset, cameras, device, settings)
    return run_request(method, request)


def run_request(method: str, request: Request) -> Result:
    return import_module(f"gsst.jobs.{method}").run(request)


def file_request(
    scene: str | Path,
    style: Any,
    output: str | Path | None,
    method: str,
    preset: str | GastSettings,
    cameras: Cameras | str | Path | None,
    device: str | torch.device,
    settings: Mapping[str, Any],
) -> Request:
    if method not in METHODS:
        raise GsstError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    pipelines = {name: import_module(f"gsst.jobs.{name}") for name in METHODS}
    known = [
        *names_of(Look, Destination),
        *pipelines[method].SETTINGS,
        "method",
        "preset",
        "cameras",
        "device",
    ]
    for name in settings:
        if name not in known and (owners := [key for key in METHODS if name in pipelines[key].SETTINGS]):
            raise GsstError(f"--{name.replace('_', '-')} needs --method {owners[0]}.")
    refuse_unknown(settings, known)

    scene, look = Path(scene), Look(style, **pick(Look, settings))
    if not scene.exists():
        raise GsstError(f"The scene {scene} does not exist.")
    destination = Destination(Path(output or _default_output(scene, look)), **pick(Destination, settings))
    return Request(scene, look, destination, choose_device(device), preset, cameras, settings)


def _default_output(scene: Path, look: Look) -> str:
    style = Path(look.style[0]).stem if isinstance(look.style[0], str | Path) else "stylized"
    return f"{split_name(scene.resolve())[0]}_{style}.ply"
