"""What the dispatcher and the compiler are told of an operator, besides its derivatives and its batching."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gsst.ops.library import operator_named, registry

_HALF_TYPES = (torch.float16, torch.bfloat16)


def composite(name: str, function: Callable[..., Any]) -> None:
    """Makes an operator of a function of other operators, whose rules it then follows.

    It replaces the forward-only composite that the library may hold for C++ programs.
    """
    with warnings.catch_warnings(action="ignore"):  # torch warns of a replacement
        for dispatch_key in ("CompositeImplicitAutograd", "FuncTorchBatched"):
            registry.impl(name, function, dispatch_key, allow_override=True)


def float32_under_autocast(*names: str) -> None:
    """Under autocast, half-precision arguments are widened to float32. Float64 is left alone."""
    for name in names:
        for device_type in ("cpu", "cuda"):
            torch.library.register_autocast(f"gsst::{name}", device_type, torch.float32, lib=registry)


def widened(tensor: Tensor) -> Tensor:
    """The type that the kernels compute in: float32 for the half types, and otherwise the tensor's own."""
    return tensor.float() if tensor.dtype in _HALF_TYPES else tensor


def waits_for_stream(*names: str) -> None:
    """Keeps these operators out of the CUDA graphs that `torch.compile` captures.

    The stable ABI of torch 2.10 cannot tag a schema, so the tag goes on the object that the compiler reads.
    """
    for name in names:
        operator_named(name).tags.append(torch.Tag.cudagraph_unsafe)
