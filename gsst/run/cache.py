"""What several jobs share, such as networks and prepared styles."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Cache:
    """Pass one to each job of a series. Its users must not change what it gives them.

    A tensor or picture is the same argument only as itself, and a file only until it is written to.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Hashable, Any, object]] = {}

    def get(self, make: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Calls `make`, once for the same arguments."""
        return self.latest((make, arguments, tuple(options.items())), (), lambda: make(*arguments, **options))

    def latest(self, slot: object, version: object, make: Callable[[], T]) -> T:
        """A slot holds one version of a thing. Another version is made after the old one is let go."""
        key, wanted = _key(slot), _key(version)
        if key not in self._entries or self._entries[key][0] != wanted:
            self._entries.pop(key, None)
            self._entries[key] = wanted, make(), (slot, version)  # which keeps their ids from being reused
        return self._entries[key][1]

    def clear(self) -> None:
        self._entries.clear()


def _key(value: object) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    if isinstance(value, Path) and value.is_file():
        return value, value.stat().st_mtime_ns, value.stat().st_size
    return value if isinstance(value, Hashable) and not hasattr(value, "shape") else (type(value), id(value))
