"""Rows of names and scores, for a spreadsheet and for the terminal."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.table import Table
from rich.text import Text

from gsst.io.files import writing
from gsst.metrics.scores import BETTER

Rows = Sequence[Mapping[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _columns(rows: Rows) -> list[str]:
    """Those that some row has a value in."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(row.get(name) is not None for row in rows)]


def mean_scores(rows: Rows) -> dict[str, float]:
    """Of each column of numbers: over each scene's rows, and then over scenes."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for name, value in row.items():
            if isinstance(value, int | float):
                values[name][row["scene"]].append(value)
    return {name: fmean(map(fmean, by_scene.values())) for name, by_scene in values.items()}


def write_csv(rows: Rows, path: Path) -> None:
    """Two last columns list, in the first row, which scores are better higher and which lower.

    A row of directions would turn each column of numbers into text for the programs that read them.
    """

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
            return f"'{value}"
        return f"{value:.6g}" if isinstance(value, float) else value

    columns = _columns(rows)
    for way in ("higher", "lower"):
        if scores := [name for name in columns if BETTER.get(name) == way]:
            columns.append(f"{way}_is_better")
            rows = [{**rows[0], columns[-1]: " ".join(scores)}, *rows[1:]]
    with (
        writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([columns, *([cell(row.get(name)) for name in columns] for row in rows)])


def terminal_table(rows: Rows, only: Sequence[str] | None = None) -> Table:
    """The first column names the rows. A last row says which way each score is better."""

    def cell(value: Any) -> Text:
        return Text("-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value))

    columns = [name for name in _columns(rows) if only is None or name in only]
    table = Table(*(name.replace("_", " ") for name in columns), box=None)
    for row in rows:
        table.add_row(*(cell(row.get(name)) for name in columns))
    if BETTER.keys() & columns:
        table.add_row("better", *(BETTER.get(name, "") for name in columns[1:]))
    return table
