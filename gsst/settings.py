"""What every settings dataclass shares: described fields, their checks, and filling them by name."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, field, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from gsst.errors import GsstError

T = TypeVar("T")

Keywords = Mapping[str, Any]
"""What a user set, by the flags' names. It goes no further than the function that fills a spec from it."""


def setting(default: Any, help: str, low: float = 0, high: float = math.inf) -> Any:
    """A dataclass field that becomes a flag and a config key. `low` and `high` bound a number."""
    return field(default=default, metadata={"help": help, "range": (low, high)})


def check_settings(settings: Any) -> None:
    """Checks the type and range of each field made by `setting`. Call it in `__post_init__`."""
    for entry in fields(settings):
        if "range" in entry.metadata:
            check_value(entry.name, getattr(settings, entry.name), entry.type, *entry.metadata["range"])


def without_none(kind: Any) -> Any:
    """`int` for `int | None`; any other type as it is."""
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    return kind


def check_value(name: str, value: Any, kind: Any, low: float = -math.inf, high: float = math.inf) -> None:
    if value is None and NoneType in get_args(kind):
        return
    kind = without_none(kind)
    if get_origin(kind) is Literal:
        valid, expected = value in get_args(kind), f"one of {', '.join(get_args(kind))}"
    elif kind is bool:
        valid, expected = isinstance(value, bool), "true or false"
    elif kind in (int, float):
        is_number = isinstance(value, int | kind) and not isinstance(value, bool)
        valid = is_number and low <= value <= high and abs(value) != math.inf
        expected = "a whole number" if kind is int else "a number"
        if low != -math.inf:
            expected += f" from {low} to {high}" if high != math.inf else f" of at least {low}"
    else:
        valid, expected = isinstance(value, str), "text"
    if not valid:
        raise GsstError(f"{name.replace('_', '-')} must be {expected}, not {value!r}.")


def names_of(*classes: Any) -> list[str]:
    """The keywords that fill these dataclasses. A field that is a dataclass stands for its own fields."""
    entries = [entry for kind in classes for entry in fields(kind)]
    return [
        name for each in entries for name in (names_of(each.type) if is_dataclass(each.type) else [each.name])
    ]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def fill(kind: type[T], given: Keywords, /, **parts: object) -> T:
    """The dataclass `kind`, with the fields in `parts` as they are and the others from `given`.

    None counts as not given, and text becomes a Path for a field that takes paths and no text.
    """
    for entry in fields(kind):  # type: ignore[arg-type]
        if entry.name in parts:
            continue
        if isinstance(entry.type, type) and is_dataclass(entry.type):
            parts[entry.name] = fill(entry.type, given)
        elif (value := given.get(entry.name)) is not None:
            parts[entry.name] = _as_field(value, entry.type)
        elif entry.default is MISSING:
            raise GsstError(f"Give {flag(entry.name)}.")
    return kind(**parts)


def spec_of(kind: type[T], given: Keywords, /, **parts: object) -> T:
    """As `fill`, for a dataclass that must have a place for all that is given."""
    refuse_unknown(given, names_of(kind))
    return fill(kind, given, **parts)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Of a keyword that takes one value or a list."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _as_field(value: Any, kind: Any) -> Any:
    if kind == tuple[Path, ...]:
        return tuple(map(Path, as_tuple(value)))
    choices = get_args(kind) or (kind,)
    return Path(value) if isinstance(value, str) and Path in choices and str not in choices else value


def pick(kind: Any, values: Keywords, prefix: str = "") -> dict[str, Any]:
    """The values that belong to the dataclass `kind`, whose fields they name with `prefix` in front."""
    return {name: values[prefix + name] for name in names_of(kind) if prefix + name in values}


def refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    """Names the first unknown setting, with the nearest right one."""
    known = list(known)
    for name in given:
        if name not in known:
            nearest = get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
            raise GsstError(f"Unknown setting {name!r}. Did you mean {nearest!r}?")
