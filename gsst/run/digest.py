"""Fingerprints of a job's inputs."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

_SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Fingerprint:
    """All that shapes a result. Records and checkpoints store it, to say which run they belong to."""

    inputs: dict[str, str]  # a digest of each
    settings: dict[str, Any]

    @staticmethod
    def of(inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> "Fingerprint":
        """`inputs` are named values that `digest` takes. `settings` are named JSON values."""
        digests = {name: digest(value) for name, value in inputs.items()}
        return Fingerprint(digests, json.loads(json.dumps(settings)))

    def changes_since(self, stored: Mapping[str, Any]) -> str:
        """In words; empty if there are none. What only one of two releases has is no change."""
        inputs = [
            f"the {name} changed"
            for name, old in stored["inputs"].items()
            if self.inputs.get(name, old) != old
        ]
        settings = [
            f"{name.replace('_', '-')} was {old} and is now {self.settings[name]}"
            for name, old in stored["settings"].items()
            if self.settings.get(name, old) != old
        ]
        return "; ".join(inputs + settings)


def digest(value: Any) -> str:
    """SHA-256 of arrays, files, folders and plain values, in any nest of containers and dataclasses."""
    if isinstance(value, Path) and value.is_dir():
        return digest({file.relative_to(value): file for file in value.rglob("[!.]*") if file.is_file()})
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.dtype.str.encode() + value.tobytes()).hexdigest()
    if isinstance(value, torch.Tensor):
        hashed = hashlib.sha256(f"{value.dtype}{list(value.shape)}".encode())
        if value.numel():
            hashed.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return hashed.hexdigest()
    if is_dataclass(value):  # A field with `compare=False` only travels along, and shapes no result.
        value = {entry.name: getattr(value, entry.name) for entry in fields(value) if entry.compare}
    if isinstance(value, Mapping):
        value = {str(key): digest(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        value = [digest(item) for item in value]
    elif isinstance(value, float) and value.is_integer():  # `2` in a config file is `--weight 2.0`
        value = int(value)
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def quick_digest(path: Path) -> str:
    """Of a file, or a folder's files: each one's size and two ends. Release 0.1 stored these."""
    hashed = hashlib.sha256()
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                hashed.update(stream.read(_SAMPLE_BYTES))
                size = stream.seek(0, os.SEEK_END)
                stream.seek(max(0, size - _SAMPLE_BYTES))
                hashed.update(stream.read() + str(size).encode())
    return hashed.hexdigest()
