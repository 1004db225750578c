"""Paint a 3D Gaussian splat in the style of a picture, shape as well as colour.

Nothing here imports torch, so that `gsst --help` is quick. Public names load on first use, and
`torch.ops.gsst.*` is registered as soon as both torch and gsst are imported, in either order.
"""

from importlib import import_module
from typing import Any

import wrapt

_MODULE_OF = {
    "Box": "gsst.gast.settings",
    "Cameras": "gsst.scene.cameras",
    "GastSettings": "gsst.gast.settings",
    "GsstError": "gsst.errors",
    "Profile": "gsst.profiling",
    "Result": "gsst.jobs.result",
    "Sphere": "gsst.gast.settings",
    "Splats": "gsst.scene.splats",
    "Stopped": "gsst.run.signals",
    "evaluate": "gsst.jobs.evaluate",
    "evaluate_sequence": "gsst.jobs.evaluate_sequence",
    "load": "gsst.io.splats",
    "load_cameras": "gsst.io.cameras",
    "reconstruct_capture": "gsst.jobs.reconstruct",
    "render_files": "gsst.jobs.show",
    "save": "gsst.io.splats",
    "stylize": "gsst.jobs.stylize",
    "stylize_batch": "gsst.jobs.batch",
    "stylize_file": "gsst.jobs.stylize",
    "train": "gsst.jobs.train",
    "view": "gsst.jobs.show",
}
_SUBPACKAGES = ("ops", "stylos")
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"gsst.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'gsst' has no attribute {name!r}")


wrapt.register_post_import_hook(lambda _torch: import_module("gsst.ops"), "torch")
