"""What every method returns."""

from dataclasses import dataclass
from typing import Any

from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats


@dataclass(frozen=True, eq=False)
class Result:
    splats: Splats
    cameras: Cameras  # the views that the run used
    record: dict[str, Any]  # see gsst.run.record
