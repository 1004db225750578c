"""Flags made from settings dataclasses, and the TOML file that can give any flag."""

import inspect
import logging
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Context, Option

from gsst.errors import GsstError
from gsst.gast.settings import RETIRED
from gsst.settings import check_value, refuse_unknown, without_none

CONFIG_VERSION = 2

_REPEATED = "NUMBER"

Flags = dict[str, Any]  # name -> Annotated[type, Option]


def optional(
    kind: Any, help: str, panel: str | None = None, metavar: str | None = None, **option: Any
) -> Any:
    """A flag that the command receives only if the user sets it. `panel` is its heading in --help."""
    return Annotated[kind | None, Option(help=help, rich_help_panel=panel, metavar=metavar, **option)]


def flags_of(
    kind: Any,
    panel: str | None = None,
    *,
    only: Iterable[str] | None = None,
    prefix: str = "",
    repeated: Iterable[str] = (),
) -> Flags:
    """A flag for each `gsst.settings.setting` of the dataclass `kind`, under a heading in --help.

    One that is `repeated` reaches the command as a list where the user gives it more than once.
    """
    flags = {}
    for entry in fields(kind):
        if only is None or entry.name in only:
            value, help, metavar = without_none(entry.type), entry.metadata["help"], None
            if get_origin(value) is Literal:  # a long list of choices would squeeze the column of help
                help, metavar = f"{help} One of {', '.join(get_args(value))}.", "WORD"
            if entry.name in repeated:
                value, metavar = list[value], _REPEATED  # type: ignore[valid-type]
            default = False if entry.default is None else str(entry.default).lower()
            flags[prefix + entry.name] = optional(value, help, panel, metavar, show_default=default)
    return flags


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these flags and `--config`. Those that the user sets reach it in `**settings`.

    A name that several groups have is one flag, described by the first.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = {
            name: parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD
        }
        flags = {name: parameter.annotation for name, parameter in own.items()}
        for group in groups:
            flags |= {name: flag for name, flag in group.items() if name not in flags}

        def load(context: Context, path: Path | None) -> None:
            if path is not None:
                context.default_map = read_config(path, flags)

        help = "A TOML file that gives any of these options. The command line overrides it."
        annotations = flags | {
            "config": Annotated[Path | None, Option(help=help, is_eager=True, callback=load)]
        }

        @wraps(command)
        def configured(config: None, **values: Any) -> None:
            for name, value in values.items():
                if value and get_args(flags[name])[1].metavar == _REPEATED and len(value) == 1:
                    values[name] = value[0]
            command(**{name: value for name, value in values.items() if name in own or value is not None})

        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
            if name not in own
        ]
        configured.__annotations__ = annotations
        configured.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
        return configured

    return decorate


def read_config(path: Path, flags: Flags) -> dict[str, Any]:
    """The checked values of a config file. Its paths are taken from its own folder."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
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


def _checked(name: str, value: Any, flag: Any, folder: Path) -> Any:
    annotation, option = get_args(flag)
    kind = without_none(annotation)
    if get_origin(kind) is list:
        item_flag = Annotated[get_args(kind)[0], option]  # type: ignore[valid-type]
        items = value if isinstance(value, list) else [value]
        return [_checked(name, item, item_flag, folder) for item in items]
    check_value(name, value, kind)
    # An option such as `auto|model|PATH` takes a word, a hub name or a path.
    choices = (option.metavar or "").split("|")
    may_be_path = "PATH" in choices and value not in choices
    if kind is Path or may_be_path:
        anchored = folder / Path(value).expanduser()
        return str(anchored) if kind is Path or anchored.exists() else value
    return value
