"""How long a preset runs on a scene of a given area."""

import logging
from dataclasses import replace

from gsst.gast.settings import GastSettings
from gsst.scene.area import MOST_STEP_FACTOR, area_in_views, step_factor
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats


def with_steps_for_area(preset: GastSettings, splats: Splats, cameras: Cameras) -> GastSettings:
    """A large place gets a multiple of the steps, so that each part of it gets its share."""
    wanted = step_factor(area_in_views(splats, cameras)) if preset.strength else 1
    steps = preset.steps * min(wanted, MOST_STEP_FACTOR)
    logger = logging.getLogger("gsst")
    if wanted > MOST_STEP_FACTOR:
        logger.warning(
            f"This place calls for {preset.steps * wanted:,} steps, and a preset stops at {steps:,}, so the "
            "paint will be thinner. Give --steps, or crop the scene."
        )
    elif wanted > 1:
        logger.info(f"This is a large place, so it gets {steps:,} steps. --steps sets another number.")
    return replace(preset, steps=steps)
