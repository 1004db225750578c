"""The anchor: the input with its colours matched to the style. A run starts from it and is held to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gsst.gast.frame import Frame, scene_extent
from gsst.gast.regions import Regions
from gsst.gast.settings import GastSettings
from gsst.gast.sightings import PROBE_SIDE
from gsst.gast.split import choose_halvings, split
from gsst.gast.styles import Recoloring
from gsst.gast.views import Survey
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import SH_DC, Splats

_STROKE_AREA = 4.0  # the most pixels of a probe that one Gaussian should fill, at stroke size 1 and no zoom


@dataclass(frozen=True)
class Anchor:
    """Where the Gaussians of a run start."""

    splats: Splats  # in the working frame, with the constant harmonic alone
    sh_rest: Tensor | None  # [N, K - 1, 3], or None where it is all zero
    shares: Tensor  # [N, regions]
    parents: Tensor  # [N] the row of the input that each came from
    reach: Tensor  # [N] the unit of each one's position rate


class Anchors:
    """Makes anchors of the input's Gaussians or of their pieces.

    `settings` and `recolorings` are those of each region, and `cameras` the training views, shuffled.
    """

    @torch.no_grad()
    @profiled("anchor")
    def __init__(
        self,
        splats: Splats,
        shares: Tensor,
        settings: Sequence[GastSettings],
        recolorings: Sequence[Recoloring],
        cameras: Cameras,
        frame: Frame,
        found: Survey,
    ) -> None:
        self._splats, self._settings, self._recolorings, self._frame = splats, settings, recolorings, frame
        self._found, probes = found, found.probes.resized(PROBE_SIDE)
        self._stroke_sizes = shares.new_tensor([each.stroke_size for each in settings])[shares.argmax(dim=1)]
        reach = found.sightings.widths * self._stroke_sizes.sqrt()
        if settings[0].position_unit == "extent":
            reach.fill_(scene_extent(cameras))
        self._flattening = shares.new_tensor(
            [each.changes_colors * min(each.strength, 1.0) * (1 - each.view_dependence) for each in settings]
        )
        folds = bool(self._flattening.any()) and splats.sh_degree > 0
        self._mean_rest = _mean_of_higher_harmonics(splats, probes, frame.near) if folds else None
        self.whole = self.of(splats, shares, torch.arange(len(splats), device=splats.device), reach)
        # What views are compared with. The colour match flattens some tones, and with them some lines.
        self.guide = self.whole
        if not settings[0].content_weight:
            plain = splats.sh[:, :1] + (0 if self._mean_rest is None else self._mean_rest)
            self.guide = replace(self.whole, splats=replace(splats, sh=plain), sh_rest=None)

    def of(self, pieces: Splats, shares: Tensor, parents: Tensor, reach: Tensor) -> Anchor:
        """`pieces` give the shapes, and their parents the colours."""
        flat, sh = (shares @ self._flattening)[:, None, None], self._splats.sh
        dc = sh[:, :1][parents]
        if self._mean_rest is not None:
            dc += flat * self._mean_rest[parents]
        # The higher harmonics are most of a scene's memory, so they are not copied only to be zeroed.
        rest = sh[:, 1 : None if (flat < 1).any() else 1][parents].mul_(1 - flat)
        _recolor(dc, rest, shares, self._recolorings)
        return Anchor(replace(pieces, sh=dc), rest if rest.any() else None, shares, parents, reach)

    @torch.no_grad()
    @profiled("split")
    def split(self, regions: Regions) -> Anchor:
        """With the Gaussians that are too large to carry a stroke in pieces."""
        whole, common = self.whole, self._settings[0]
        # Splitting changes the picture a little, so it too fades in with strength.
        eagerness = [each.changes_geometry * min(4 * each.strength, 1) for each in self._settings]
        wanted = whole.shares @ whole.shares.new_tensor(eagerness)
        if not (budget := int(common.split_budget * float(wanted.sum()))):
            return whole
        stroke_areas = _STROKE_AREA * (self._stroke_sizes / max(common.zoom, 1)) ** 2
        areas, halvings = (
            self._found.sightings.largest * wanted / stroke_areas,
            torch.zeros_like(whole.parents),
        )
        for rows in self._found.layers():
            part = int(budget * float(wanted[rows].sum() / wanted.sum()))
            halvings += choose_halvings(whole.splats, areas * rows, part)
        pieces, parents = split(whole.splats, halvings)
        # A large Gaussian may reach out of its region. The pieces that land outside are not painted.
        own = regions.shares(pieces, self._frame.leave(pieces).means)
        shares = torch.where(halvings[parents, None] > 0, own, whole.shares[parents])
        return self.of(pieces, shares, parents, whole.reach[parents])


def _recolor(dc: Tensor, rest: Tensor, shares: Tensor, recolorings: Sequence[Recoloring]) -> None:
    """Changes the constant harmonic and the higher ones in place."""
    colors, old_rest = 0.5 + SH_DC * dc, rest if len(recolorings) == 1 else rest.clone()
    for share, recoloring in zip(shares.unbind(dim=1), recolorings, strict=True):
        if recoloring.parts:
            rows = share > 0
            share, color, higher = share[rows, None, None], colors[rows], old_rest[rows]
            dc[rows] += share * (recoloring(color) - color) / SH_DC
            rest[rows] += share * (recoloring.linear(higher) - higher)


def _mean_of_higher_harmonics(splats: Splats, cameras: Cameras, near: float) -> Tensor:
    """[N, 1, 3] the constant harmonic that looks as each Gaussian's higher ones do in the average view.

    The gradient of a picture's sum with respect to a harmonic is the blend weight times the basis function.
    """
    probe = torch.zeros_like(splats.sh).requires_grad_()
    basis = torch.zeros_like(splats.sh[..., 0])
    for view in range(len(cameras)):
        with torch.enable_grad():
            red = render(replace(splats, sh=probe), cameras[view], near=near).color[..., 0].sum()
        basis += torch.autograd.grad(red, probe)[0][..., 0]
    return (basis[:, 1:] / basis[:, :1].clamp(min=1e-12))[:, None] @ splats.sh[:, 1:]
