"""PLY files that hold opacities in 0..1, and perhaps plain sizes, where logits and logarithms belong."""

import logging
from pathlib import Path

import numpy as np

from gsst.io.splats.gaussians import FLAT_LOG_SCALE, Gaussians, logit

LOGITS_COMMENT = "opacity: logit"

_FEWEST_TO_TELL = 16
_FIRST_ROWS = 256  # Nearly every file is cleared by these alone.

logger = logging.getLogger("gsst")


def could_be_opacities(logits: np.ndarray) -> bool:
    """As logits, such values would put every Gaussian between 50% and 73%. No trainer leaves that."""

    def within(values: np.ndarray) -> bool:
        return not ((values < 0) | (values > 1)).any()

    return within(logits[:_FIRST_ROWS]) and within(logits) and bool((logits > 0).any())


def undo_activations(scene: Gaussians, path: Path) -> None:
    """In place. Too few or equal values prove nothing, so those are left as they are, with a warning."""
    opacities = scene.opacity_logits
    if not could_be_opacities(opacities):
        return
    remedy = f"add the line `comment {LOGITS_COMMENT}` to its header"
    if len(scene) < _FEWEST_TO_TELL or np.nanmin(opacities) == np.nanmax(opacities):
        logger.warning(
            f"{path}: all opacities lie in 0..1, and were read as logits. If they are activated values, "
            f"rename the column to opacity_linear. If not, {remedy}."
        )
        return
    opacities[:] = logit(opacities)
    what = "all opacities lie in 0..1"
    if not (scene.log_scales < 0).any():
        np.maximum(np.log(scene.log_scales), FLAT_LOG_SCALE, out=scene.log_scales)
        what += " and no scale is negative"
    logger.warning(f"{path}: {what}, so they were read as activated values. If they are not, {remedy}.")
