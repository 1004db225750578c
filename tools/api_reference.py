"""Writes docs/api.md from the docstrings of the public names. A test fails while the page is out of date."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gsst
from gsst.ops.docs import DOCS

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"

_OPENING = """# API reference

Made from the docstrings by `python -m tools.api_reference`. `help()` shows the same, with types. Where a
function takes `**settings`, they are its command's flags with `_` for `-`, which `--help-all` lists.
"""


def page() -> str:
    parts = [_OPENING]
    for module in (gsst, gsst.stylos):
        parts.append(f"## {module.__name__}\n")
        for name in sorted(module.__all__, key=str.lower):
            if not inspect.ismodule(value := getattr(module, name)):
                parts += _entry(f"{module.__name__}.{name}", value)
    parts.append("## torch.ops.gsst\n")
    parts += [f"### `torch.ops.gsst.{name}`\n\n{inspect.cleandoc(text)}\n" for name, text in DOCS.items()]
    return "\n".join(parts)


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}{_parameters(value)}`\n\n{inspect.getdoc(value)}\n"
    members = vars(value).items() if inspect.isclass(value) else ()
    described = {key: getattr(value, key) for key, _ in members if not key.startswith("_")}
    lines = [
        f"- `{key}{'' if isinstance(member, property) else _parameters(member)}`: {_first_paragraph(member)}"
        for key, member in described.items()
        if (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__
    ]
    if lines:
        yield "\n".join(lines) + "\n"


def _parameters(value: Any) -> str:
    if inspect.isclass(value) and issubclass(value, BaseException):
        return ""
    if dataclasses.is_dataclass(value) and all("help" in each.metadata for each in dataclasses.fields(value)):
        return "(**settings)"
    kept = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return re.sub(r"=(<factory>|[A-Z]\w+\([^)]*\))", "=...", str(inspect.Signature(kept)))


def _first_paragraph(value: Any) -> str:
    return " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())


if __name__ == "__main__":
    PAGE.write_text(page())
