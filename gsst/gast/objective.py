"""The loss of one shot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast import losses
from gsst.gast.anchor import Anchor
from gsst.gast.cache import ViewCache
from gsst.gast.features import Extractor, Features, Maps, stretch
from gsst.gast.grain import BLOCK, grain
from gsst.gast.knobs import K
from gsst.gast.pictures import blur, shrink
from gsst.gast.regions import render_regions
from gsst.gast.schedule import Level, Stage
from gsst.gast.settings import GastSettings
from gsst.gast.shots import Shot
from gsst.gast.structure import structure_loss
from gsst.gast.surface import lit_surface, roughness
from gsst.gast.targets import Target
from gsst.gast.tones import brightness
from gsst.gast.views import cell_weights
from gsst.profiling import profiled
from gsst.scene.render import pair_counts, render
from gsst.scene.splats import Splats

# A miss costs one render and one network pass. On a GPU that is milliseconds, and memory is dearer.
_CACHE_BYTES = {"cpu": 768 << 20, "cuda": 192 << 20}


@dataclass(frozen=True)
class _Reference:
    """The anchor, in one shot."""

    color: Tensor  # [H, W, 3]
    depth: Tensor  # [H, W] blended inverse depth
    alpha: Tensor  # [H, W]
    shares: Tensor  # [H, W, regions]
    content: Maps
    cells: Tensor  # [regions, positions] weights of the feature rows; each region's sum to 1
    areas: Tensor  # [regions] shares of the painted area

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.color, self.depth, self.alpha, self.shares, *self.content, self.cells))

    def weights(self, factor: int) -> Tensor:
        """[regions, squares] like `cells`, for squares of `factor` pixels."""
        return _unit(shrink(self.shares, factor).flatten(0, 1).T)


class Objective:
    """The weighted terms of the loss. Only its first call waits for the device."""

    def __init__(
        self,
        anchor: Anchor,
        near: float,
        level: Level,
        regions: Sequence[GastSettings],
        targets: list[Target],
        extractor: Extractor,
    ) -> None:
        self._anchor, self._near, self._level = anchor, near, level
        self._targets, self._extractor, self._settings = targets, extractor, extractor.settings
        self._paints_all = len(targets) == 1 and bool((anchor.shares == 1).all())
        mean_color = torch.stack([target.pixels.mean for target in targets]).mean(dim=0)
        self._background = mean_color if self._settings.neutral_background else None
        self._spread = (
            torch.stack([target.pixels.covariance.trace() / 3 for target in targets])
            .mean()
            .sqrt()
            .clamp(min=0.05)
        )
        self._holds = mean_color.new_tensor([each.detail**2 / max(each.strength, 0.1) for each in regions])
        self._reliefs = mean_color.new_tensor([each.changes_geometry * each.geometry for each in regions])
        self._pairs, self._most_pairs = pair_counts(1, anchor.splats.device)[0], 0
        budget = _CACHE_BYTES[anchor.splats.device.type]
        self._references: ViewCache[_Reference] = ViewCache(budget)

    @profiled("losses")
    def __call__(self, splats: Splats, sh_rest: Tensor | None, shot: Shot, stage: Stage) -> dict[str, Tensor]:
        settings, factor = self._settings, self._level.shrink
        color, depth, alpha = self._render(splats, sh_rest, shot)
        if shot.view is None:
            reference = self._reference(shot)
        else:
            reference = self._references.get(shot.view, lambda: self._reference(shot))
        # Pixel terms are means over the shot. This makes them means over what is painted, as the others are.
        density = 1 / reference.shares.sum(dim=-1).mean().clamp(min=0.05)
        terms = {}
        if settings.coverage_weight:
            radius = K("band", 2) * (1 if not shot.rank else 2)
            near_by = blur(reference.alpha, radius)
            most, least = (4 * near_by).clamp(max=1), reference.alpha.minimum((4 * near_by - 3).clamp(min=0))
            most = torch.where(
                near_by > reference.alpha + 0.05,
                most,
                reference.alpha.maximum(most * (reference.alpha > 0.5)),
            )
            error = (
                (alpha - most).relu()
                + K("holes", 1) * (least - alpha).relu().square()
                + K("cover", 0.5) * (alpha - reference.alpha).square()
            )
            if not self._paints_all:
                outside = (reference.alpha - reference.shares.sum(dim=-1)).clamp(min=0)
                error = error + outside.square() * (color - reference.color).abs().sum(dim=-1)
            terms["coverage"] = settings.coverage_weight * density * error.mean()
            # The style would paint the empty space beside an outline with wisps, so it gets no say there.
            color = color.detach().lerp(color, most[..., None])
        small = shrink(color, factor)
        features = {"color": self._extractor.maps(small)}
        if settings.surface_features and Stage.GEOMETRY in stage:
            heights = (depth / alpha.clamp(min=1e-3)).clamp(min=1e-6).log() * shot.camera.Ks[0, 0, 0]
            solid = (2 * alpha.detach() - 0.5).clamp(0, 1)
            if K("rough", 0):
                terms["roughness"] = K("rough", 0) * density * roughness(heights, solid)
            if not shot.rank:
                self.n = getattr(self, "n", 0) + 1
                lamp = self.n % K("lamps", 2)
                relief = (reference.areas @ self._reliefs).clamp(min=0.25)
                solid = -functional.max_pool2d(-solid[None], factor)[0]
                lit = lit_surface(shrink(heights, factor) / (factor * relief), lamp, solid)
                features[f"surface{lamp}"] = self._extractor.maps(lit)
        if settings.depth_features or settings.edge_features:
            features |= self._extractor.depth_features(
                stretch(depth if Stage.GEOMETRY in stage else depth.detach()), factor
            )

        terms["gcfm"] = settings.gcfm_weight * self._matching(features, reference)
        if settings.moments_weight:
            terms["moments"] = (
                settings.moments_weight
                * self._moments(small, features["color"], reference)
                * (K("mclose", 1) if shot.rank else 1)
            )
        if settings.grain_weight:
            terms["grain"] = settings.grain_weight * self._grain(color, reference)
        if settings.structure_weight:
            holds = shrink(reference.shares @ self._holds, factor)
            tones = brightness(small), (brightness(shrink(reference.color, factor)) + 0.02) ** K("gamma", 0.7)
            terms["structure"] = (
                settings.structure_weight
                * density
                * structure_loss(*tones, holds, self._spread)
                * (K("sclose", 1) if shot.rank else 1)
            )
        if settings.content_weight:
            weight = settings.content_weight * (reference.areas @ self._holds)
            terms["content"] = weight * self._content(features["color"], reference)
        if settings.variation_weight:
            terms["variation"] = settings.variation_weight * losses.total_variation(color)
        if settings.depth_weight and Stage.GEOMETRY in stage:
            weight = settings.depth_weight / settings.geometry
            terms["depth"] = weight * (depth - reference.depth).abs().mean()
        if shot.rank and K("closew", 1) != 1:
            terms = {k: v * K("closew", 1) for k, v in terms.items()}
        return terms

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
    def _reference(self, shot: Shot) -> _Reference:
        anchor, level = self._anchor, self._level
        color, depth, alpha = self._render(anchor.splats, anchor.sh_rest, shot)
        content = self._extractor.maps(shrink(color, level.shrink)) if self._settings.content_weight else []
        if self._paints_all:
            shares = alpha[..., None]
        else:
            shares = render_regions(anchor.splats, anchor.shares, shot.camera, self._near, self._pair_count())
        cells = cell_weights(shares, level)
        return _Reference(color, depth, alpha, shares, content, _unit(cells), _unit(cells.sum(dim=1)))

    def _matching(self, features: Features, reference: _Reference) -> Tensor:
        parts = [
            area * weight * keys.loss(features, cells)
            for target, area, cells in zip(self._targets, reference.areas, reference.cells, strict=True)
            for weight, keys in target.keys
        ]
        return torch.stack(parts).sum()

    @profiled("moments")
    def _moments(self, small: Tensor, color_maps: Maps, reference: _Reference) -> Tensor:
        parts = []
        each = zip(self._targets, reference.weights(self._level.shrink), reference.cells, strict=True)
        for target, pixel_weights, cells in each:
            pixels = losses.moments_loss(small.flatten(0, 1), pixel_weights, target.pixels)
            features = [
                losses.moments_loss(color_maps[i], cells, target.features[i]) for i in K("mlayers", [0, 2])
            ]
            parts.append(K("mpix", 1) * pixels + K("mfeat", 1) * torch.stack(features).mean())
        return reference.areas @ torch.stack(parts)

    @profiled("grain")
    def _grain(self, color: Tensor, reference: _Reference) -> Tensor:
        rows, pairs = grain(color), zip(reference.weights(BLOCK), self._targets, strict=True)
        parts = [losses.moments_loss(rows, weights, target.grain) for weights, target in pairs]
        return reference.areas @ torch.stack(parts)

    @profiled("content")
    def _content(self, color_maps: Maps, reference: _Reference) -> Tensor:
        weights = reference.areas @ reference.cells
        pairs = zip(color_maps, reference.content, strict=True)
        return torch.stack([losses.content_loss(rows, start, weights) for rows, start in pairs]).mean()


def _unit(weights: Tensor) -> Tensor:
    """Scaled so that the last dimension sums to 1, unless it is all zero."""
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)
