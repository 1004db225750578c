"""An evaluation for people: a table of scores, and a contact sheet."""

from collections.abc import Mapping
from dataclasses import fields

import torch
from PIL import Image
from rich.table import Table
from rich.text import Text
from torch import Tensor

from gsst.metrics.close_ups import ZOOM
from gsst.metrics.evaluator import Evaluator
from gsst.metrics.scores import Scores, SequenceScores
from gsst.metrics.sequence import GAPS, SequenceEvaluator, frame_of
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.shots import Shot
from gsst.metrics.surface import lit_view
from gsst.pictures.depth import color_depth, depth_limits
from gsst.pictures.sheets import Picture, contact_sheet
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.render import Rendering
from gsst.scene.splats import Splats
from gsst.scene.visibility import spread_indices

_SHEET_VIEWS, _SHEET_COLUMNS = 3, 5
_ERROR_GAIN = 5
_UNSCORED = (0.1, 0.15, 0.35)


def score_table(columns: Mapping[str, Scores | SequenceScores], caption: str) -> Table:
    table = Table("Score", box=None, caption=Text(caption), caption_justify="left")
    for title in columns:
        table.add_column(Text(title), justify="right")
    table.add_column("Better")
    for entry in fields(next(iter(columns.values()))):
        values = (getattr(scores, entry.name) for scores in columns.values())
        cells = ("-" if value is None else f"{value:.4f}" for value in values)
        table.add_row(entry.metadata["label"], *cells, entry.metadata["better"])
    return table


@torch.no_grad()
@profiled("pictures")
def evaluation_sheet(evaluator: Evaluator, stylized: Splats) -> Image.Image:
    """For a few scored views, a row of the original and a row of the result.

    The original's rows end in the style and its lit surface by turns, and the result's in the warp's error.
    """
    references = [("style", evaluator.style)]
    references += [("style: lit surface", _grey(surface)) for surface in evaluator.style_surfaces[-1:]]
    cells: list[tuple[str, Picture]] = []
    for turn, index in enumerate(spread_indices(len(evaluator.stations), _SHEET_VIEWS)):
        station = evaluator.stations[index]
        before, after = (evaluator.shot(scene, station.camera) for scene in (evaluator.original, stylized))
        warped, shared = evaluator.warps(stylized, after, station)["long"]
        error = torch.where(
            shared[..., None], _ERROR_GAIN * (warped - after.color).abs(), warped.new_tensor(_UNSCORED)
        )
        limits = depth_limits([_rendering(before)])
        rows = [
            ("original", evaluator.original, before, references[turn % len(references)]),
            ("stylized", stylized, after, (f"long-range error x{_ERROR_GAIN} (blue: not scored)", error)),
        ]
        for name, scene, shot, last in rows:
            cells += [
                (name, shot.color),
                (f"close-up x{ZOOM}", evaluator.shot(scene, evaluator.close_ups[station]).color),
                ("depth", color_depth(_rendering(shot), limits)[0]),
                ("lit surface", _grey(lit_view(shot))),
                last,
            ]
    labels, pictures = zip(*cells, strict=True)
    return contact_sheet(pictures, labels, columns=_SHEET_COLUMNS, cell=station.camera.sizes[0])


def _rendering(shot: Shot) -> Rendering:
    alpha = shot.covered[None].float()
    return Rendering(shot.color[None], shot.depth * alpha, alpha)


def _grey(surface: Tensor) -> Tensor:
    return surface[..., None].expand(-1, -1, 3)


def sequence_sheet(evaluator: SequenceEvaluator, splats: Splats, cameras: Cameras) -> Image.Image:
    """A row for each gap's first pair."""
    first = frame_of(splats, cameras[0])
    cells: list[tuple[str, Tensor]] = []
    for gap in (gap for gap in GAPS.values() if gap < len(cameras)):
        splat, seen = evaluator.pair(first, frame_of(splats, cameras[gap]))
        cells += [
            ("frame 0", first),
            ("carried", splat),
            (f"frame {gap}", seen),
            ("error", (splat - seen).abs()),
        ]
    labels, pictures = zip(*cells or [("frame 0", first)], strict=True)
    cell = cameras[0].resized(EvaluationSettings.resolution).sizes[0]
    return contact_sheet([each / 255 for each in pictures], labels, columns=min(4, len(labels)), cell=cell)
