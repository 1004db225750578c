"""What the views really show of each Gaussian: how large its strokes are, and whether it gets any."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gsst.gast.frame import view_widths
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats
from gsst.scene.visibility import view_weights

PROBE_SIDE = 252
_LEAST_LIGHT = 0.02  # of what a Gaussian would fill if nothing hid it


@dataclass(frozen=True)
class Sightings:
    """Each has a row for every Gaussian. Areas are in pixels of a view with PROBE_SIDE on its long side."""

    widths: Tensor  # the length that spans a view's long side, in the closest view that shows it
    largest: Tensor  # the area that it fills in the view that shows most of it
    trained: Tensor  # and in the best of those that are trained on

    @staticmethod
    @torch.no_grad()
    @profiled("sightings")
    def of(splats: Splats, probes: Cameras, trained_views: int, near: float) -> "Sightings":
        """The first `trained_views` of the probes are trained on."""
        probes = probes.resized(PROBE_SIDE)
        largest = trained = torch.zeros_like(splats.opacity_logits)
        widths = torch.full_like(largest, math.inf)
        log_areas = splats.log_scales.sum(dim=1) - splats.log_scales.amin(dim=1)
        areas = 2 * math.pi * log_areas.exp() * splats.opacity_logits.sigmoid()
        for view, eye in enumerate(probes.centers):
            weights = view_weights(splats, probes[view], near)
            rows = weights.nonzero()[:, 0]
            pixels = (splats.means[rows] - eye).norm(dim=1).clamp(min=near) / probes.Ks[view, 0, 0]
            shown = weights[rows] > _LEAST_LIGHT * areas[rows] / pixels**2
            widths[rows] = widths[rows].minimum(torch.where(shown, PROBE_SIDE * pixels, math.inf))
            largest = largest.maximum(weights)
            trained = largest if view < trained_views else trained
        hidden = widths.isinf()
        widths[hidden] = view_widths(splats.means[hidden], probes, near)
        return Sightings(widths, largest, trained)
