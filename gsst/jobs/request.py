"""What a method is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from gsst.gast.settings import GastSettings
from gsst.jobs.destination import Destination
from gsst.jobs.styles import Look
from gsst.scene.cameras import Cameras


@dataclass(frozen=True, eq=False)
class Request:
    scene: Path | None  # None for a scene in memory
    look: Look
    destination: Destination | None  # None writes nothing
    device: torch.device
    preset: str | GastSettings
    cameras: Cameras | str | Path | None
    settings: Mapping[str, Any]  # only those that the user set; `gsst.settings.pick` shares them out
    facts: Mapping[str, Any] = field(default_factory=dict)  # for the record

    def check_outputs(self, *inputs: Path | None) -> None:
        """Call before long work, with the files and folders that the method reads besides the pictures."""
        if self.destination:
            self.destination.check([*inputs, *self.look.paths()])
