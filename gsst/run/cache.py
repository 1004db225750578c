"""What the jobs of one batch share, such as networks and prepared styles. A job on its own keeps nothing."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_shelf: ContextVar[dict[Hashable, tuple[Hashable, Any]] | None] = ContextVar("gsst shelf", default=None)


@contextmanager
def keeping() -> Iterator[None]:
    """What is kept within the block is freed at its end. Its users must not change it."""
    token = _shelf.set({})
    try:
        yield
    finally:
        _shelf.reset(token)


def kept(make: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Calls `make`, once for the same arguments. A tensor is the same only as itself."""
    return kept_in((make, arguments, tuple(options.items())), None, lambda: make(*arguments, **options))


def kept_in(slot: Hashable, version: Hashable, make: Callable[[], T]) -> T:
    """A slot holds one version of a thing. Another version is made after the old one is let go."""
    shelf = _shelf.get()
    if shelf is None:
        return make()
    if slot not in shelf or shelf[slot][0] != version:
        shelf.pop(slot, None)
        shelf[slot] = version, make()
    return shelf[slot][1]
