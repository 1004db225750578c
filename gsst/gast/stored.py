"""Going on from a checkpoint of version 1, which an earlier recipe wrote."""

from typing import Any

import torch
from torch import Tensor

from gsst.gast.settings import GastSettings

# The presets' other values have changed since, so a difference in one says nothing of what the user gave.
_COMPARED = ("seed", "precision", "strength", "geometry", "stroke_size", "keep_colors", "palette_steps")


def upgraded_checkpoint(
    settings: GastSettings, regions: int, stored: dict[str, Any], state: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The stored settings that the run must share, and the state as a `Stylizer` takes it.

    The paint and the optimiser's moments are kept whole, and the run is as far along as it was.
    """
    compared = [*_COMPARED, *["schedule"] * (stored["schedule"] != "alternating")]
    state = {name: tensor for name, tensor in state.items() if not name.startswith("terms.")}
    state["rows.shares"] = (state.pop("rows.labels")[:, None] == torch.arange(regions)).float()
    state["steps_done"] = state["steps_done"] * settings.steps // max(stored["steps"], 1)
    return {name: stored[name] for name in compared}, state
