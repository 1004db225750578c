"""The operators' autograd kernels. A derivative is right or it raises; none is silently zero.

`torch.library.register_autograd` would drop forward-mode tangents, and cannot run under `torch.func.grad`.
These kernels act as PyTorch's own do: each records one level, and passes the call on to the levels below.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from gsst.ops.library import operator_named, registry, written_arguments

NO_FORWARD_MODE = (
    "forward-mode differentiation is not supported. Use backward, torch.func.grad, vjp or jacrev"
)
NO_SECOND_DERIVATIVES = "second derivatives are not supported"

# (ctx, arguments, output), which saves what the backward pass needs.
Keep = Callable[[Any, tuple[Any, ...], Any], None]
# (ctx, *output gradients) -> the gradients of the leading arguments. A list counts as its elements.
Backward = Callable[..., Sequence[Tensor | None]]


def unrecorded() -> AbstractContextManager[Any]:
    """Skips these kernels, and their cost, in an inner loop that answers to autograd itself."""
    return nullcontext() if torch.compiler.is_compiling() else torch._C._AutoDispatchBelowAutograd()


def may_differentiate(*arguments: Any) -> bool:
    """Whether the current level of autograd has anything to record for a call with these arguments."""
    in_forward_mode = forward_ad._current_level >= 0
    return in_forward_mode or (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments))


def refusal(subject: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(f"{subject}: {reason}.")

    return refuse


def differentiable(name: str, keep: Keep, backward: Backward) -> None:
    """Gives an operator a backward pass. Forward mode raises."""
    operator = operator_named(name)

    def forward(ctx: Any, *flat: Any) -> Any:
        arguments, output = flat[-1]
        keep(ctx, arguments, output)
        return output

    def padded_backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        gradients = backward(ctx, *output_gradients)
        return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))

    jvp = refusal(f"gsst::{name}", NO_FORWARD_MODE)
    methods = {
        "forward": staticmethod(forward),
        "backward": staticmethod(padded_backward),
        "jvp": staticmethod(jvp),
    }
    node: Any = type(f"gsst{name}", (torch.autograd.Function,), methods)
    # `Function.apply` would hand the call to torch.func again, which has already chosen the level.
    record = super(torch.autograd.Function, node).apply
    returns_list = isinstance(operator._schema.returns[0].type, torch.ListType)

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        # Outside `forward`, where gradients are switched off and the outer levels would record nothing.
        output = _below_autograd(operator, keys, arguments)
        if not may_differentiate(*arguments):
            return output
        with enable_single_level_autograd_function():
            return record(*_flattened(arguments), (arguments, tuple(output) if returns_list else output))

    registry.impl(name, kernel, "Autograd", with_keyset=True)


def not_differentiable(*names: str, reason: str = NO_SECOND_DERIVATIVES) -> None:
    """Makes a derivative through these operators raise when it is taken.

    Not sooner, because `torch.func.grad` records every backward pass, needed or not.
    """
    for name in names:
        differentiable(
            name, lambda ctx, *_: ctx.set_materialize_grads(False), refusal(f"gsst::{name}", reason)
        )


def constant(*names: str) -> None:
    """For operators whose results are integers or step functions, and so need no record."""
    for name in names:
        registry.impl(name, torch.library.fallthrough_kernel, "Autograd")


def in_place(name: str) -> None:
    """For an operator that writes into its arguments: it refuses to be recorded, and marks them changed."""
    operator = operator_named(name)
    written = written_arguments(operator)

    def kernel(keys: torch.DispatchKeySet, *arguments: Any) -> None:
        if may_differentiate(*arguments) and any(map(_carries_derivative, arguments)):
            raise NotImplementedError(
                f"gsst::{name}: it works in place and has no derivative. "
                "Call it under torch.no_grad(), on tensors with no tangent."
            )
        _below_autograd(operator, keys, arguments)
        torch.autograd.graph.increment_version([arguments[i] for i in written if arguments[i] is not None])

    registry.impl(name, kernel, "Autograd", with_keyset=True)


def tied(kept: Tensor, source: Tensor) -> Tensor:
    """`kept`, which the forward pass worked out from `source` and autograd takes for a constant.

    In a backward pass that is itself being recorded, a derivative through the result raises.
    """
    return torch.ops.gsst._tie(kept, source) if torch.is_grad_enabled() else kept


def _below_autograd(operator: Any, keys: torch.DispatchKeySet, arguments: tuple[Any, ...]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


def _flattened(arguments: tuple[Any, ...]) -> list[Any]:
    return [each for argument in arguments for each in (argument if type(argument) is list else (argument,))]


def _carries_derivative(argument: Any) -> bool:
    if not isinstance(argument, Tensor):
        return False
    recorded = argument.requires_grad and torch.is_grad_enabled()
    return recorded or forward_ad.unpack_dual(argument).tangent is not None


registry.define("_tie(Tensor kept, Tensor source) -> Tensor")
registry.impl("_tie", lambda kept, source: kept.clone(), "CompositeExplicitAutograd")
not_differentiable("_tie")
