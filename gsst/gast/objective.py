"""The loss of one shot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast import losses
from gsst.gast.anchor import Anchor
from gsst.gast.cache import ViewCache
from gsst.gast.features import CELL, Extractor, Features, Maps, stretch
from gsst.gast.grain import grain, grain_loss
from gsst.gast.pictures import shrink
from gsst.gast.reference import Reference, unit
from gsst.gast.regions import render_regions
from gsst.gast.schedule import Level, Stage
from gsst.gast.settings import GastSettings
from gsst.gast.shots import Shot
from gsst.gast.structure import Structure
from gsst.gast.surface import LAMPS, lit_surface, roughness
from gsst.gast.targets import Target
from gsst.gast.tones import brightness
from gsst.gast.views import cell_weights
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.render import pair_counts, render
from gsst.scene.splats import Splats

# A miss costs one render and one network pass. On a GPU that is milliseconds, and memory is dearer.
_CACHE_BYTES = {"cpu": 768 << 20, "cuda": 192 << 20}
# Factors on terms in close-ups. Whatever contrast these add, the wide views have on top of their own.
_CLOSE_UP_FACTORS = {"grain": 0.14, "moments": 0.6, "structure": 0.6}
_WIDE_GRAIN = (
    -0.1
)  # added to the log of the style's: a wide view's outlines have contrast too, and are not counted


@dataclass(frozen=True)
class Seen:
    """What a step has rendered, in the run's own frame. Gradients flow back through all but the camera."""

    color: Tensor  # [H, W, 3] in 0..1
    depth: Tensor  # [H, W] blended inverse depth
    alpha: Tensor  # [H, W]
    splats: Splats
    camera: Cameras


Term = Callable[[Seen], Tensor]


class Objective:
    """The weighted terms of the loss. Only its first call waits for the device.

    `targets` has those of every region, for each rank of shot. `added` are the user's own terms.
    """

    def __init__(
        self,
        anchor: Anchor,
        near: float,
        level: Level,
        regions: Sequence[GastSettings],
        targets: Sequence[list[Target]],
        extractor: Extractor,
        added: Mapping[str, Term],
    ) -> None:
        self._anchor, self._near, self._level, self._added = anchor, near, level, added
        self._targets, self._extractor, self._settings = targets, extractor, extractor.settings
        self._paints_all = len(regions) == 1 and bool((anchor.shares == 1).all())
        pixels = losses.Moments.blend([each.pixels for each in targets[0]], [1 / len(regions)] * len(regions))
        self._background = pixels.mean * self._settings.neutral_background
        self._contrast = (pixels.covariance.trace() / 3).sqrt().clamp(min=0.05)
        self._holds = pixels.mean.new_tensor([each.detail**2 / max(each.strength, 0.1) for each in regions])
        self._reliefs = pixels.mean.new_tensor([each.changes_geometry * each.geometry for each in regions])
        self._pairs, self._most_pairs = pair_counts(1, anchor.splats.device)[0], 0
        self._references: ViewCache[Reference] = ViewCache(_CACHE_BYTES[anchor.splats.device.type])

    @profiled("losses")
    def __call__(self, splats: Splats, sh_rest: Tensor | None, shot: Shot, stage: Stage) -> dict[str, Tensor]:
        settings, factor, targets = self._settings, self._level.shrink, self._targets[shot.rank]
        color, depth, alpha = self._render(splats, sh_rest, shot)
        seen, shapes = Seen(color, depth, alpha, splats, shot.camera), Stage.GEOMETRY in stage
        if shot.view is None:
            reference = self._reference(shot)
        else:
            reference = self._references.get(shot.view, lambda: self._reference(shot))
        # Pixel terms are means over the shot. This makes them means over what is painted, as the others are.
        density = 1 / reference.shares.sum(dim=-1).mean().clamp(min=0.05)

        terms = {}
        if settings.coverage_weight:
            least, most = reference.alpha_limits(4 if shot.rank else 2)
            terms["coverage"] = density * self._coverage(seen, reference, least, most)
            # The style would paint the empty space beside an outline with wisps, so it gets no say there.
            color = color.detach().lerp(color, most[..., None])
        small = shrink(color, factor)
        features = {"color": self._extractor.maps(small)}
        if shapes and (settings.surface_features or settings.roughness_weight):
            heights = (depth / alpha.clamp(min=1e-3)).clamp(min=1e-6).log() * shot.camera.Ks[0, 0, 0]
            solid = (2 * alpha.detach() - 0.5).clamp(0, 1)
            if settings.roughness_weight:
                terms["roughness"] = density * roughness(heights, solid)
            if settings.surface_features and not shot.rank:
                features[LAMPS[shot.lamp]] = self._surface(heights, solid, shot.lamp, reference)
        if settings.depth_features or settings.edge_features:
            features |= self._extractor.depth_features(stretch(depth if shapes else depth.detach()), factor)

        plainness = torch.zeros_like(reference.cells[0])
        if settings.structure_weight:
            before = shrink(reference.color, factor), shrink(reference.alpha, factor)
            structure = Structure(
                self._tones(*before), before[1], shrink(reference.shares @ self._holds, factor)
            )
            tones = self._tones(small, shrink(alpha.detach(), factor))
            terms["structure"] = density * structure.loss(tones, self._contrast)
            plainness = shrink(structure.plainness, CELL).flatten()
        terms["gcfm"] = _matching(features, plainness, reference, targets)
        if settings.moments_weight:
            terms["moments"] = self._moments(small, features["color"], plainness, reference, targets)
        if settings.grain_weight:
            wanted = torch.cat([target.grain for target in targets]) + (0 if shot.rank else _WIDE_GRAIN)
            terms["grain"] = reference.areas @ grain_loss(grain(color, reference.shares), wanted)
        if settings.content_weight:
            terms["content"] = (reference.areas @ self._holds) * _content(features["color"], reference)
        if settings.variation_weight:
            terms["variation"] = losses.total_variation(color)
        if settings.depth_weight and shapes:
            terms["depth"] = (depth - reference.depth).abs().mean() / settings.geometry

        factors = _CLOSE_UP_FACTORS if shot.rank else {}
        weighted = {
            name: getattr(settings, f"{name}_weight") * factors.get(name, 1) * term
            for name, term in terms.items()
        }
        return weighted | {f"added {name}": term(seen).reshape(()) for name, term in self._added.items()}

    def _pair_count(self) -> Tensor:
        """The most tile pairs of any render so far, which sizes the next one's buffer without a wait."""
        self._most_pairs = max(self._most_pairs, int(self._pairs))
        return self._pairs.fill_(self._most_pairs)

    def _render(self, splats: Splats, sh_rest: Tensor | None, shot: Shot) -> tuple[Tensor, Tensor, Tensor]:
        image = render(
            splats,
            shot.camera,
            background=self._background,
            inverse_depth=True,
            near=self._near,
            sh_rest=sh_rest,
            pair_count=self._pair_count(),
        )
        return image.color.squeeze(0).clamp(0, 1), image.depth.squeeze(0), image.alpha.squeeze(0)

    @torch.no_grad()
    @profiled("reference view")
    def _reference(self, shot: Shot) -> Reference:
        anchor, level = self._anchor, self._level
        color, depth, alpha = self._render(anchor.splats, anchor.sh_rest, shot)
        content = self._extractor.maps(shrink(color, level.shrink)) if self._settings.content_weight else []
        if self._paints_all:
            shares = alpha[..., None]
        else:
            shares = render_regions(anchor.splats, anchor.shares, shot.camera, self._near, self._pair_count())
        cells = cell_weights(shares, level)
        return Reference(color, depth, alpha, shares, content, unit(cells), unit(cells.sum(dim=1)))

    def _tones(self, color: Tensor, alpha: Tensor) -> Tensor:
        """The brightness of the scene itself, without the background that shows through it."""
        own = brightness(color) - brightness(self._background) * (1 - alpha)
        return own.clamp(min=0) / alpha.clamp(min=0.1)

    def _coverage(self, seen: Seen, reference: Reference, least: Tensor, most: Tensor) -> Tensor:
        """Wisps, holes, moved outlines, and paint outside the regions."""
        alpha = seen.alpha
        error = (
            (alpha - most).relu()
            + (least - alpha).relu()
            + (reference.alpha - alpha).relu() / 2
            + (alpha - reference.alpha).square() / 2
        )
        if not self._paints_all:
            outside = (reference.alpha - reference.shares.sum(dim=-1)).clamp(min=0)
            error = error + outside.square() * (seen.color - reference.color).abs().sum(dim=-1)
        return error.mean()

    def _surface(self, heights: Tensor, solid: Tensor, lamp: int, reference: Reference) -> Maps:
        factor, relief = self._level.shrink, (reference.areas @ self._reliefs).clamp(min=0.25)
        solid = -functional.max_pool2d(-solid[None], factor)[0]
        return self._extractor.maps(lit_surface(shrink(heights, factor) / (factor * relief), lamp, solid))

    @profiled("moments")
    def _moments(
        self, small: Tensor, maps: Maps, plainness: Tensor, reference: Reference, targets: list[Target]
    ) -> Tensor:
        """The plain parts of the input are the first to supply what the style has and the view lacks."""
        parts, plain_cells = [], unit(reference.cells * (0.2 + plainness))
        for target, pixels, cells in zip(
            targets, reference.weights(self._level.shrink), plain_cells, strict=True
        ):
            layers = [losses.moments_loss(maps[index], cells, target.features[index]) for index in (0, -1)]
            parts.append(losses.moments_loss(small.flatten(0, 1), pixels, target.pixels) + 0.3 * sum(layers))
        return reference.areas @ torch.stack(parts)


def _matching(features: Features, plainness: Tensor, reference: Reference, targets: list[Target]) -> Tensor:
    parts = [
        area * weight * keys.loss(features, cells, plainness)
        for target, area, cells in zip(targets, reference.areas, reference.cells, strict=True)
        for weight, keys in target.keys
    ]
    return torch.stack(parts).sum()


@profiled("content")
def _content(maps: Maps, reference: Reference) -> Tensor:
    weights = reference.areas @ reference.cells
    pairs = zip(maps, reference.content, strict=True)
    return torch.stack([losses.content_loss(rows, start, weights) for rows, start in pairs]).mean()
