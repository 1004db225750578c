"""The names of a batch's pairs, and how release 0.1 marked them as its own."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from gsst.io.splats import split_name
from gsst.run.digest import digest, quick_digest
from gsst.settings import Keywords, as_tuple

_OLD_PATHS = ("cameras", "palette", "region", "style_depth", "checkpoint", "depth_model", "vgg")


def named_apart(paths: Sequence[Path]) -> dict[Path, str]:
    """Each path once, under its stem. Where stems clash, the extension or a folder tells them apart."""

    def spellings(path: Path) -> list[str]:
        *folders, name = (path.resolve() if path.name in ("", "..") else path.absolute()).parts[1:] or [
            "root"
        ]
        stem = name if path.is_dir() else split_name(path)[0]
        longer = ["_".join([*folders[depth:], stem]) for depth in reversed(range(len(folders)))]
        # With a dot in its name, one style's result could pass for a side file of another's.
        return [
            each.replace(".", "_")
            for each in (stem, name, *longer, f"{stem}_{digest(str(path.resolve()))[:8]}")
        ]

    choices = {path: spellings(path) for path in {path.resolve(): path for path in paths}.values()}
    while True:
        counts = Counter(names[0].casefold() for names in choices.values())
        clashing = [path for path, names in choices.items() if counts[names[0].casefold()] > 1 and names[1:]]
        if not clashing:
            return {path: names[0] for path, names in choices.items()}
        for path in clashing:
            choices[path].pop(0)


def old_stamps(given: Keywords) -> tuple[str, ...]:
    """What release 0.1 made of these keywords. It told one value from a list of one, so there are four."""

    def spelled(name: str, value: Any, as_list: bool) -> Any:
        is_path = name in _OLD_PATHS and isinstance(value, str | Path)
        if isinstance(value, list | tuple) or as_list:
            items = [spelled(name, item, False) for item in as_tuple(value)]
            return items if as_list or items[1:] else items[0]
        return (quick_digest(Path(value)) if Path(value).exists() else str(value)) if is_path else value

    given = {"method": "gast", "preset": "standard", **given}
    try:
        return tuple(
            digest(
                {
                    name: spelled(name, value, name in lists)
                    for name, value in given.items()
                    if name != "save_every"
                }
            )
            for lists in product(("", "region"), ("", "style_depth"))
        )
    except TypeError:  # It could not take a picture in memory.
        return ()
