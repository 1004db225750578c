"""Flags made from settings dataclasses, and the TOML file that can give any flag."""

import logging
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Context, Option

from gsst.errors import GsstError
from gsst.gast.settings import RETIRED
from gsst.settings import Keywords, check_value, refuse_unknown, without_none

CONFIG_VERSION = 2

_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"?|'[^']*'|#.*""")
_MEANT_ESCAPE = re.compile(r'\\(["\\]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})')
_WORDS = {
    "NAME": r"\w[\w.-]*/\w[\w.-]*",
    "SHAPE": r"rest|(box|sphere):.*",
}  # what these in a metavar stand for

Flags = dict[str, Any]  # name -> Annotated[type, Option]


def optional(
    kind: Any, help: str, panel: str | None = None, metavar: str | None = None, **option: Any
) -> Any:
    """`panel` is the flag's heading in --help-all."""
    return Annotated[kind | None, Option(help=help, rich_help_panel=panel, metavar=metavar, **option)]


def switch(name: str, help: str) -> Any:
    """A flag with no --no form."""
    return Annotated[bool | None, Option(name, help=help)]


def flags_of(
    kind: Any,
    panel: str | None = None,
    *,
    only: Iterable[str] | None = None,
    prefix: str = "",
    repeated: Iterable[str] = (),
) -> Flags:
    """A flag for each `gsst.settings.setting` of the dataclass `kind`, under a heading in --help.

    One that is `repeated` reaches the command as a list.
    """
    flags = {}
    for entry in fields(kind):
        if only is None or entry.name in only:
            value, help, metavar = without_none(entry.type), entry.metadata["help"], None
            if get_origin(value) is Literal:  # a long list of choices would squeeze the column of help
                help, metavar = f"{help} One of {', '.join(get_args(value))}.", "WORD"
            if entry.name in repeated:
                value, metavar = list[value], "NUMBER"  # type: ignore[valid-type]
            default = False if entry.default is None else str(entry.default).lower()
            flags[prefix + entry.name] = optional(value, help, panel, metavar, show_default=default)
    return flags


def with_flags(*groups: Flags) -> Callable[[Callable[[Keywords], None]], Callable[..., None]]:
    """Gives a command these flags and `--config`. It is called with those that the user has set.

    A flag is required unless its type admits None. Of a name that several groups have, the first counts.
    """
    flags: Flags = {}
    for group in groups:
        flags |= {name: flag for name, flag in group.items() if name not in flags}

    def load(context: Context, path: Path | None) -> None:
        if path is not None:
            context.default_map = read_config(path, flags)

    help = "A TOML file that gives any of these options. The command line overrides it."
    annotations = flags | {"config": Annotated[Path | None, Option(help=help, is_eager=True, callback=load)]}

    def parameter(name: str) -> Parameter:
        kind = get_args(annotations[name])[0]
        default = Parameter.empty if without_none(kind) is kind else None
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotations[name])

    def decorate(command: Callable[[Keywords], None]) -> Callable[..., None]:
        @wraps(command)
        def configured(config: None, **values: Any) -> None:
            command({name: value for name, value in values.items() if value is not None})

        configured.__annotations__ = annotations
        configured.__signature__ = Signature([*map(parameter, annotations)])  # type: ignore[attr-defined]
        return configured

    return decorate


def read_config(path: Path, flags: Flags) -> dict[str, Any]:
    """The checked values of a config file. Its paths are taken from its own folder."""
    try:
        table = _parsed(path.read_text(encoding="utf-8-sig"))
        values = {name.replace("-", "_"): value for name, value in table.items()}
        if len(values) < len(table):
            raise GsstError("A setting is given twice, with - and with _. Keep one.")
        version = values.pop("version", 1)
        check_value("version", version, int, 1)
        if version > CONFIG_VERSION:
            raise GsstError(f"Its version is {version}, and this gsst reads {CONFIG_VERSION}. Upgrade gsst.")
        for name, value in values.items():
            if isinstance(value, Mapping):
                raise GsstError(f"Settings go at the top level. Remove the heading [{name}].")
        if (
            version == 1
            and "gcfm_weight" in flags
            and (retired := [name for name in RETIRED if name in values])
        ):
            values = {name: value for name, value in values.items() if name not in retired}
            names = ", ".join(retired).replace("_", "-")
            logging.getLogger("gsst").warning(f"{path} gives settings that GAST no longer has: {names}.")
        refuse_unknown(values, flags)
        return {name: _checked(name, value, flags[name], path.parent) for name, value in values.items()}
    except UnicodeDecodeError as error:
        raise GsstError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise GsstError(f"{path} is not valid TOML: {error}.") from error
    except GsstError as error:
        raise GsstError(f"{path}: {error}") from error


def _parsed(text: str) -> dict[str, Any]:
    """Between double quotes, C:\\scenes is an error, and C:\\new silently holds a line break."""
    for number, line in enumerate(text.splitlines(), 1):
        for string in _STRING_OR_COMMENT.findall(line):
            if string.startswith('"') and "\\" in _MEANT_ESCAPE.sub("", string):
                raise GsstError(
                    f"Line {number} has a backslash between double quotes, where TOML reads it as an escape. "
                    "Write the path with / or put it in single quotes."
                )
    return tomllib.loads(text)


def _checked(name: str, value: Any, flag: Any, folder: Path) -> Any:
    annotation, option = get_args(flag)
    kind = without_none(annotation)
    if get_origin(kind) is list:
        item_flag = Annotated[get_args(kind)[0], option]  # type: ignore[valid-type]
        items = value if isinstance(value, list) else [value]
        return [_checked(name, item, item_flag, folder) for item in items]
    check_value(name, value, kind)
    # An option such as `auto|NAME|PATH` takes a word, a hub name or a path.
    choices = (option.metavar or "").split("|")
    if kind is not Path and ("PATH" not in choices or value in choices):
        return value
    anchored = folder / Path(value).expanduser()
    if kind is Path or anchored.exists():
        return str(anchored)
    is_word = any(re.fullmatch(_WORDS[choice], value) for choice in choices if choice in _WORDS)
    # Whole, so that a path which is missing is taken neither from the working folder nor for a hub name.
    return value if is_word and not Path(value).exists() else str(anchored.absolute())
