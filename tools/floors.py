"""Prints pip constraints that hold each dependency of gsst and its extras to its floor."""

import tomllib
from pathlib import Path

_FOR_DEVELOPERS = ("lint", "test")


def floors() -> list[str]:
    project = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())["project"]
    extras = [
        names for extra, names in project["optional-dependencies"].items() if extra not in _FOR_DEVELOPERS
    ]
    requirements = [name for names in (project["dependencies"], *extras) for name in names]
    if unbounded := [name for name in requirements if ">=" not in name]:
        raise SystemExit(f"These have no floor in pyproject.toml: {', '.join(unbounded)}.")
    return [name.replace(">=", "==") for name in requirements]


if __name__ == "__main__":
    print(*floors(), sep="\n")
