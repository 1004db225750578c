"""The operators under `torch.vmap`: each kernel runs once for each member of the batch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map

from gsst.ops.library import operator_named, operator_names, registry, written_arguments


def is_transformed() -> bool:
    """Whether `vmap` or another `torch.func` transform is running. Tensors then hide what they need."""
    return torch._C._are_functorch_transforms_active()


def one_by_one(function: Callable[..., Any], info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, int]:
    """A vmap rule. `in_dims` has the structure of `arguments`, with None for what is not batched."""
    if info.batch_size == 0:
        raise RuntimeError("gsst: expected vmap over at least one member, but got an empty batch")

    def call(member: int) -> Any:
        def select(value: Any, dim: int | None) -> Any:
            return value if dim is None else value.select(dim, member)

        return function(*tree_map(select, arguments, tuple(in_dims)))

    outputs = [call(member) for member in range(info.batch_size)]
    return tree_map(lambda *parts: None if parts[0] is None else torch.stack(parts), *outputs), 0


def batch_all_operators() -> None:
    """Gives the rule to each operator that has none of its own."""
    for name in operator_names():
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"gsst::{name}", "FuncTorchBatched"):
            torch.library.register_vmap(f"gsst::{name}", partial(_rule, operator_named(name)), lib=registry)


def _rule(operator: Any, info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, int]:
    if any(in_dims[i] is None and arguments[i] is not None for i in written_arguments(operator)):
        raise RuntimeError(f"{operator.name()}: expected vmap over every tensor that it changes in place")
    return one_by_one(operator, info, in_dims, *arguments)
