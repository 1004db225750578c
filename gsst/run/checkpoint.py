"""A job's state on disk: a safetensors file whose metadata says which inputs and settings it belongs to."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gsst.errors import GsstError
from gsst.profiling import profiled
from gsst.run.atomic import atomic_path
from gsst.run.digest import Fingerprint

_FORMAT, _VERSION = "gsst checkpoint", 2
_START_AGAIN = "Leave out --resume and pass --force to start again."

Stored = tuple[dict[str, Any], dict[str, Tensor]]  # settings and state

logger = logging.getLogger("gsst")


def read_header(path: Path) -> dict[str, Any]:
    """Empty where `path` holds no checkpoint."""
    try:
        with safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {})[_FORMAT]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return {}


class Checkpoint:
    """`basis` is of the values that the state was computed from, and `fingerprint` of the whole job."""

    def __init__(
        self,
        path: Path,
        basis: Fingerprint,
        fingerprint: Fingerprint | None = None,
        *,
        resume: bool = False,
        every: float | None = None,
    ) -> None:
        self.path, self.resume = path, resume
        self.every = every  # seconds between saves; None lets the driver choose
        self.upgrade: Callable[..., Stored] | None = None  # of what version 1 stored, if the job has changed
        self._basis, self._fingerprint = basis, fingerprint or basis

    def start(self) -> tuple[dict[str, Tensor], float] | None:
        """The state to go on from and the seconds that it took, or None to start from the first step."""
        if not self.path.exists():
            return None
        if not self.resume:
            kept = self.path.replace(self.path.with_name(self.path.name + ".old"))
            logger.warning(f"Starting again. The unfinished run's checkpoint is kept as {kept}.")
            return None
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})[_FORMAT])
                if header["version"] > _VERSION:
                    raise GsstError(f"{self.path} was written by a newer gsst. Upgrade gsst to resume it.")
                state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                if header["version"] == 1 and self.upgrade:
                    header["settings"], state = self.upgrade(header["settings"], state)
                if changes := self._basis.changes_since(header):
                    raise GsstError(f"{self.path} is from another run: {changes}. {_START_AGAIN}")
                return state, float(header["seconds"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise self.damaged() from error

    def damaged(self) -> GsstError:
        return GsstError(f"{self.path} is damaged, or is no checkpoint of this job. {_START_AGAIN}")

    @profiled("checkpoint")
    def save(self, state: Mapping[str, Tensor], seconds: float) -> bool:
        """Whether it was written. A full disk keeps the earlier checkpoint, and does not stop a run."""
        header = {"version": _VERSION, "seconds": seconds, "fingerprint": asdict(self._fingerprint)}
        header |= asdict(self._basis)
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
        try:
            with atomic_path(self.path) as temporary:
                save_file(tensors, temporary, {_FORMAT: json.dumps(header)})
        except (OSError, SafetensorError) as error:
            logger.warning(f"Could not write the checkpoint {self.path}: {error}")
            return False
        return True

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
