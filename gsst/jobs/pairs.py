"""The pairs of a batch: their names, their files, and whether an earlier run has made them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gsst.errors import GsstError
from gsst.io.splats.formats import split_name
from gsst.jobs.destination import RECORD, Destination
from gsst.run.digest import digest, quick_digest
from gsst.run.record import read_record

EVALUATION, THUMBNAIL = ".evaluation.json", ".thumbnail.png"
_PATH_SETTINGS = (
    *("cameras", "palette", "region", "style_depth"),
    *("artscore", "checkpoint", "depth_model", "dino", "inception", "raft", "vgg"),
)


@dataclass(frozen=True)
class Pair:
    scene: Path
    style: Path
    names: tuple[str, str]
    output: Path
    stamp: str  # of the inputs and the settings; the pair's record holds it

    def __str__(self) -> str:
        return "/".join(self.names)

    def beside(self, ending: str) -> Path:
        return Destination(self.output).beside(ending)

    def record(self) -> dict[str, Any] | None:
        """The record that this very pair has left, finished or not."""
        record = read_record(self.beside(RECORD))
        return record if record and record.get("batch") == self.stamp else None

    def is_stylized(self) -> bool:
        return bool((self.record() or {}).get("finished")) and self.output.is_file()

    def check_free(self) -> None:
        if (self.beside(RECORD).exists() or self.output.exists()) and not self.record():
            raise GsstError(
                f"{self.output} is from other inputs or settings. Choose another output, or pass --force "
                "to make every pair again."
            )


def list_pairs(
    scenes: Sequence[Path], styles: Sequence[Path], folder: Path, extension: str, settings: Mapping[str, Any]
) -> list[Pair]:
    """Scene by scene. `settings` are all that shape a result besides its scene and its style."""
    if not scenes or not styles:
        raise GsstError("A batch needs at least one --scene and one --style.")
    for scene in scenes:
        if not scene.exists():
            raise GsstError(f"The scene {scene} does not exist.")
    shared, rows, columns = settings_stamp(settings), _named(scenes), _named(styles)
    stamps = {path: quick_digest(path) for path in (*rows, *columns)}
    return [
        Pair(
            scene,
            style,
            (row, column),
            folder / row / (column + extension),
            digest([shared, stamps[scene], stamps[style]]),
        )
        for scene, row in rows.items()
        for style, column in columns.items()
    ]


def settings_stamp(settings: Mapping[str, Any]) -> str:
    """A file or folder counts by what it holds, not by its name."""

    def contents(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(contents, value))
        if isinstance(value, str | Path):
            return quick_digest(Path(value)) if Path(value).exists() else str(value)
        return value

    given = {name: value for name, value in settings.items() if value is not None}
    return digest(
        {name: contents(value) if name in _PATH_SETTINGS else value for name, value in given.items()}
    )


def _named(paths: Sequence[Path]) -> dict[Path, str]:
    """Each path once, under its stem. Where stems clash, the extension or a folder tells them apart."""
    paths = list({path.resolve(): path for path in paths}.values())

    def spellings(path: Path) -> list[str]:
        *folders, name = (path.resolve() if path.name in ("", "..") else path.absolute()).parts[1:] or (
            "root",
        )
        stem = name if path.is_dir() else split_name(path)[0]
        longer = ["_".join([*folders[depth:], stem]) for depth in reversed(range(len(folders)))]
        # With a dot in its name, one style's result could pass for a side file of another's.
        return [
            each.replace(".", "_")
            for each in (stem, name, *longer, f"{stem}_{digest(str(path.resolve()))[:8]}")
        ]

    choices = {path: spellings(path) for path in paths}
    while True:
        counts = Counter(names[0].casefold() for names in choices.values())
        clashing = [path for path, names in choices.items() if counts[names[0].casefold()] > 1 and names[1:]]
        if not clashing:
            return {path: names[0] for path, names in choices.items()}
        for path in clashing:
            choices[path].pop(0)
