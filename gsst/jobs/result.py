"""What a job that makes a scene works with, and what it returns."""

from dataclasses import dataclass

import torch

from gsst.run.cache import Cache
from gsst.run.device import choose_device
from gsst.run.driver import Watcher
from gsst.run.record import Record, Recorder
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats


@dataclass(frozen=True, eq=False)
class Result:
    """A scene, the views that the run used, and the run's record as in its JSON file."""

    splats: Splats
    cameras: Cameras
    record: Record


class Context:
    """Make it when a run starts."""

    def __init__(
        self, device: str | torch.device, cache: Cache | None, watcher: Watcher | None = None
    ) -> None:
        self.device, self.shares_cache = choose_device(device), cache is not None
        self.cache, self.watcher, self.recorder = (
            cache or Cache(),
            watcher or Watcher(),
            Recorder(self.device),
        )
