"""Fingerprints of a job's inputs."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import torch

_SAMPLE_BYTES = 1 << 16


def digest(value: Any) -> str:
    """SHA-256 of tensors, files (their bytes) and plain values, in any nest of containers and dataclasses."""
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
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
    """Of a file, or a folder's files: each one's size and two ends, which is quick even for gigabytes."""
    hashed = hashlib.sha256()
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                hashed.update(stream.read(_SAMPLE_BYTES))
                size = stream.seek(0, os.SEEK_END)
                stream.seek(max(0, size - _SAMPLE_BYTES))
                hashed.update(stream.read() + str(size).encode())
    return hashed.hexdigest()
