"""The JSON record of a run: what went in, on what it ran, and what it cost."""

import json
import platform
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from gsst.profiling import peak_host_bytes
from gsst.run.atomic import atomic_path

_FORMAT, _VERSION = "gsst run record", 1

Record = dict[str, Any]


class Recorder:
    """Make it when a run starts."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.started = device, time.monotonic()

    def record(self, method: str, *, finished: bool = True, **facts: Any) -> Record:
        """The record as it stands. `facts` are JSON values."""
        on_gpu = self.device.type == "cuda"
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "method": method,
            "finished": finished,
            **facts,
            "seconds": round(time.monotonic() - self.started, 3),
            "peak_memory": {
                "host_bytes": peak_host_bytes(),
                "device_bytes": torch.cuda.max_memory_allocated(self.device) if on_gpu else None,
            },
            "device": str(self.device),
            "device_name": torch.cuda.get_device_name(self.device) if on_gpu else platform.machine(),
            "threads": torch.get_num_threads(),
            "versions": {
                "gsst": version("gsst"),
                "torch": str(torch.__version__),
                "cuda": torch.version.cuda,
                "python": platform.python_version(),
            },
        }


def write_record(record: Record, path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def read_record(path: Path) -> Record | None:
    """None where `path` holds no run record."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and record.get("format") == _FORMAT else None
