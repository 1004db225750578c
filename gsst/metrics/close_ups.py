"""Close-ups: parts of a view, seen through a longer lens, where the original scene has detail to lose."""

from dataclasses import replace

import torch
from torch.nn import functional

from gsst.metrics.pixels import interior
from gsst.metrics.shots import Shot
from gsst.scene.cameras import Cameras

ZOOM = 3
_PLACES = 3  # that views take in turn, so that one busy spot does not stand for the whole scene
_LEAST_DETAIL = 0.25  # of the best place's
_STEPS = 4  # places tried for each width of a close-up


def close_up(shot: Shot, turn: int) -> Cameras:
    """A camera of the same pose and size, for the one of `shot`'s detailed places whose `turn` it is."""
    places = _detailed_places(shot)
    row, column = places[turn % len(places)]
    width, height = shot.camera.sizes[0]
    Ks = shot.camera.Ks.clone()
    Ks[:, :2] *= ZOOM
    Ks[:, 0, 2] -= width * column / _STEPS
    Ks[:, 1, 2] -= height * row / _STEPS
    return replace(shot.camera, Ks=Ks)


def _detailed_places(shot: Shot) -> list[tuple[int, int]]:
    """The top left cells of close-ups that do not overlap, from the most detailed down."""
    slopes = torch.stack(torch.gradient(shot.color.mean(2))).norm(dim=0)
    edges = slopes * interior(shot.covered)  # An outline against the background is not detail.
    cells = functional.adaptive_avg_pool2d(edges[None], ZOOM * _STEPS)
    detail = functional.avg_pool2d(cells, _STEPS, stride=1)[0].cpu()
    least, places = _LEAST_DETAIL * detail.max(), list[tuple[int, int]]()
    while len(places) < _PLACES and detail.max() >= least:
        row, column = divmod(int(detail.argmax()), len(detail))
        places.append((row, column))
        detail[max(0, row - _STEPS + 1) : row + _STEPS, max(0, column - _STEPS + 1) : column + _STEPS] = -1
    return places
