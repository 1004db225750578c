"""A job's state on disk: a safetensors file whose metadata says which inputs and settings it belongs to."""

import json
import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gsst.errors import GsstError
from gsst.profiling import profiled
from gsst.run.atomic import atomic_path
from gsst.run.digest import digest

_FORMAT, _VERSION = "gsst checkpoint", 2
_START_AGAIN = "Leave out --resume and pass --force to start again."

Stored = tuple[dict[str, Any], dict[str, Tensor]]  # settings and state

logger = logging.getLogger("gsst")


def check_no_checkpoint(path: Path, *, resume: bool, force: bool) -> None:
    """Refuses to start afresh, unasked, where an unfinished run has left its checkpoint."""
    if path.exists() and not (resume or force):
        raise GsstError(f"{path} holds an unfinished run. Pass --resume to go on, or --force to start again.")


class Checkpoint:
    """`inputs` are named values that `digest` takes. `settings` are named JSON values."""

    def __init__(
        self,
        path: Path,
        inputs: Mapping[str, Any],
        settings: Mapping[str, Any],
        *,
        resume: bool = False,
        every: float | None = None,
    ) -> None:
        self.path, self.resume = path, resume
        self.every = every  # seconds between saves; None lets the driver choose
        self.upgrade: Callable[..., Stored] | None = None  # of what version 1 stored, if the job has changed
        self._inputs, self._settings = inputs, json.loads(json.dumps(settings))

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {name: digest(value) for name, value in self._inputs.items()}

    def start(self) -> tuple[dict[str, Tensor], float] | None:
        """The state to go on from and the seconds that it took, or None to start from the first step."""
        if not self.path.exists():
            if self.resume:
                logger.info(f"There is no checkpoint at {self.path}, so this run starts from its first step.")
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
                self._check_belongs(header)
                return state, float(header["seconds"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise self.damaged() from error

    def damaged(self) -> GsstError:
        return GsstError(f"{self.path} is damaged, or is no checkpoint of this job. {_START_AGAIN}")

    def _check_belongs(self, header: dict[str, Any]) -> None:
        changes = [
            f"the {name} changed" for name, old in header["inputs"].items() if self._digests.get(name) != old
        ]
        # A setting that only one of two releases has is no reason to refuse.
        changes += [
            f"{name.replace('_', '-')} was {old} and is now {self._settings[name]}"
            for name, old in header["settings"].items()
            if self._settings.get(name, old) != old
        ]
        if changes:
            raise GsstError(f"{self.path} is from another run: {'; '.join(changes)}. {_START_AGAIN}")

    @profiled("checkpoint")
    def save(self, state: Mapping[str, Tensor], seconds: float) -> bool:
        """Whether it was written. A full disk keeps the earlier checkpoint, and does not stop a run."""
        header = {
            "version": _VERSION,
            "inputs": self._digests,
            "settings": self._settings,
            "seconds": seconds,
        }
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
