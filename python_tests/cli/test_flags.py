"""The flags, the specs that they fill, and the messages that name them."""

import ast
import re
from pathlib import Path

import pytest

import gsst
from gsst.cli.app import build
from gsst.jobs.convert import ConvertSpec
from gsst.jobs.destination import Destination
from gsst.jobs.evaluate import EvaluateSpec, SequenceSpec
from gsst.jobs.reconstruct import ReconstructSpec
from gsst.jobs.show import RenderSpec, ViewSpec
from gsst.jobs.stylize_spec import KEYWORDS
from gsst.jobs.train import TrainSpec
from gsst.settings import names_of
from python_tests.jobs.running import status_of

COMMANDS = build("gsst").commands
PACKAGE = Path(gsst.__file__).parent


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("stylize", {*KEYWORDS["gast"], *KEYWORDS["stylos"]} - {"terms"}),
        ("reconstruct", set(names_of(ReconstructSpec, Destination)) - {"destination"}),
        ("convert", names_of(ConvertSpec)),
        ("evaluate", [*names_of(EvaluateSpec, SequenceSpec), "protocol"]),
        ("render", names_of(RenderSpec)),
        ("view", names_of(ViewSpec)),
        ("train", names_of(TrainSpec)),
    ],
)
def test_flags_and_keywords_are_the_same(command, keywords):
    assert {option.name for option in COMMANDS[command].params} - {"config", "profile"} == set(keywords)


def test_help_shows_a_dozen_flags_and_says_where_the_rest_are(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert status_of("stylize", "--help") == 0
    shown = capsys.readouterr().out
    assert 10 <= len(re.findall(r"(?m)^\W+ --\w", shown)) <= 15
    assert "--stroke-size" in shown and "--gcfm-weight" not in shown and "--help-all" in shown


# The commands that can show the messages of each part of the package.
PAINT = ["stylize", "batch"]
SHOWN_BY = {
    "run/checkpoint": [*PAINT, "reconstruct", "train", "ablate", "demo"],
    "run/driver": [*PAINT, "reconstruct", "train", "ablate", "demo"],
    "jobs/outputs": [*PAINT, "reconstruct", "train", "ablate", "demo"],
    "jobs/gast": [*PAINT, "demo"],
    "jobs/train": ["train", "ablate"],
    "jobs/batch": ["batch"],
    "jobs/evaluate": ["evaluate", "batch"],
    "jobs/viewpoints": [*PAINT, "evaluate", "render", "view"],
    "gast": [*PAINT, "demo"],
    "metrics": ["evaluate", "batch"],
    "networks/hub": [*PAINT, "train", "evaluate", "weights"],
    "stylos/checkpoint": [*PAINT, "train", "ablate"],
    "viewer": ["view", "stylize", "reconstruct", "demo"],
    "cli/app": ["convert", "render", "stylize"],
}


@pytest.mark.parametrize("part", SHOWN_BY)
def test_messages_name_only_flags_that_the_command_has(part):
    files = list(PACKAGE.glob(f"{part}/*.py")) or [PACKAGE / f"{part}.py"]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    sentences = [text for text in texts if isinstance(text, str) and " " in text and "`gsst" not in text]
    named = {flag for text in sentences for flag in re.findall(r"--[a-z][a-z-]*[a-z]", text)} - {"--help-all"}
    for command in SHOWN_BY[part]:
        flags = {
            flag for option in COMMANDS[command].params for flag in (*option.opts, *option.secondary_opts)
        }
        assert named - flags == set(), command
