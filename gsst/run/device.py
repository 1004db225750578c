"""Which device a job runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gsst.errors import GsstError
from gsst.ops.gpu import gpu_obstacle, has_gpu


def choose_device(name: str | torch.device | None = "auto") -> torch.device:
    """`auto` is the current GPU where gsst can use one, and otherwise the CPU."""
    if name in (None, "auto"):
        obstacle = gpu_obstacle()
        if obstacle and has_gpu():
            logging.getLogger("gsst").warning(f"Using the CPU, though this machine has a GPU: {obstacle}.")
        name = "cpu" if obstacle else "cuda"
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise GsstError(f"Unknown device {str(name)!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if colon and 0 < torch.cuda.device_count() <= int(index):
        raise GsstError(f"There is no {name}. The last GPU here is cuda:{torch.cuda.device_count() - 1}.")
    if obstacle := gpu_obstacle(int(index) if colon else None):
        raise GsstError(f"Cannot use {name}: {obstacle}. To run on the CPU, use --device cpu.")
    return torch.device("cuda", int(index) if colon else torch.cuda.current_device())


@contextmanager
def plain_modes() -> Iterator[None]:
    """Sets aside autocast and inference mode: a job chooses its own precision, and needs gradients."""
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield
