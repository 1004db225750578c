"""The paper's ablations."""

from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from gsst.gast.settings import PRESETS
from gsst.metrics.evaluator import Evaluator
from gsst.metrics.settings import EvaluationSettings
from gsst.scene.splats import Splats
from tools.studies.runs import Studio

_COLUMNS = {"sifid": "SIFID", "patch_distance": "Patch distance", "content": "Content kept"}
_ABLATIONS: dict[str, dict[str, Any]] = {
    "alternating": {},
    "joint": {"schedule": "joint"},
    "colour only": {"schedule": "color"},
    "geometry only": {"schedule": "geometry"},
    "50 + 50 steps": {"color_steps": 50, "geometry_steps": 50},
    "90 + 10 steps": {"color_steps": 90, "geometry_steps": 10},
    "GCFM weight 1": {"gcfm_weight": 1.0},
    "GCFM weight 5": {"gcfm_weight": 5.0},
    "GCFM weight 10": {"gcfm_weight": 10.0},
    "no negative": {"negative": False},
    "no colour features": {"color_features": False},
    "no depth features": {"depth_features": False},
    "no edge features": {"edge_features": False},
    "colour features alone": {"depth_features": False, "edge_features": False},
}

Row = dict[str, float]


def ablate(studio: Studio, scenes: list[str], styles: list[str], steps: int, resolution: int) -> None:
    """The paper preset with one change at a time. The style keeps its size relative to the view."""
    base = replace(PRESETS["paper"], steps=steps, resolution=resolution, style_height=0)
    found: dict[str, list[Row]] = {name: [] for name in _ABLATIONS}
    for scene in scenes:
        for style in styles:
            evaluator = _evaluator(studio, scene, style, resolution)
            for name, changes in _ABLATIONS.items():
                result = studio.paint(scene, style, f"{name} {steps} {resolution}", replace(base, **changes))
                found[name].append(_score(evaluator, result))
    _print_table({name: _mean(rows) for name, rows in found.items()})


def _evaluator(studio: Studio, scene: str, style: str, resolution: int) -> Evaluator:
    settings = EvaluationSettings(resolution=resolution, lpips=False)
    return Evaluator(*studio.scene(scene), studio.painting(style), settings)


def _score(evaluator: Evaluator, result: Splats) -> Row:
    scores = asdict(evaluator.score(result))
    return {name: scores[name] for name in _COLUMNS}


def _mean(rows: list[Row]) -> Row:
    return {name: fmean(row[name] for row in rows) for name in _COLUMNS}


def _print_table(rows: dict[str, Row]) -> None:
    print("| Run |", " | ".join(_COLUMNS.values()), "|")
    print("|---" * (1 + len(_COLUMNS)) + "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row.values()), "|")
