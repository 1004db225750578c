"""Encode a scene once, then restyle it as often as you like."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.images import Picture, load_image
from gsst.ops.voxel import Voxels, group_voxels
from gsst.profiling import profiled
from gsst.run.memory import on_out_of_memory
from gsst.run.progress import progress_bar
from gsst.scene.cameras import Cameras
from gsst.scene.splats import SH_DC, Splats
from gsst.settings import check_value
from gsst.stylos.config import ModelConfig
from gsst.stylos.gaussians import harmonics, make_splats
from gsst.stylos.memory import FEWER_VIEWS, check_views_fit
from gsst.stylos.model import PixelGeometry, StylosModel, normalize_images
from gsst.stylos.photos import Photos, load_photos, load_style
from gsst.stylos.settings import StylosSettings
from gsst.stylos.style_path import EncodedContent, EncodedStyle

Style = Picture | EncodedStyle


@torch.no_grad()
def encode_style(
    model: StylosModel, picture: Picture, resolution: int | None = StylosSettings.resolution
) -> EncodedStyle:
    """Prepares a style for any number of scenes. With `resolution=None` the picture is taken as it is."""
    image = load_image(picture) if resolution is None else load_style(picture, resolution)
    return model.encode_style(normalize_images(image.to(model.device)[None]))


@dataclass(frozen=True, eq=False)
class EncodedScene:
    """All that does not depend on the style. Its results share their geometry tensors with `original`."""

    original: Splats  # in the photos' own colours
    cameras: Cameras  # predicted, on the CPU
    model: StylosModel
    images: Tensor  # [1, V, H, W, 3], normalised
    content: EncodedContent
    voxels: Voxels | None  # None where every pixel is a Gaussian

    @torch.no_grad()
    @profiled("restyle")
    def stylize(
        self, style: Style | Sequence[Style], weights: Sequence[float] | None = None, strength: float = 1.0
    ) -> Splats:
        """Runs only the style path and the colour head.

        Several styles are blended by `weights`, inside every cross-attention. `strength` runs from the
        photos' colours (0) to the style's (1), and exaggerates beyond.
        """
        StylosSettings(strength=strength)
        blend = _weighted(style, weights)
        if strength == 0:
            return self.original
        with on_out_of_memory(FEWER_VIEWS):
            styles = [(self._encoded(style), weight) for style, weight in blend]
            raw = self.model.colors(self.images, self.content, styles).flatten(0, 3)
            sh = harmonics(self.voxels.fuse(raw)[0] if self.voxels else raw)
            _check_finite("colours", sh)
            return replace(self.original, sh=sh if strength == 1 else self.original.sh.lerp(sh, strength))

    def _encoded(self, style: Style) -> EncodedStyle:
        if isinstance(style, EncodedStyle):
            return style
        return encode_style(self.model, style, max(self.cameras.sizes[0]))


@torch.no_grad()
@profiled("encode scene")
def encode_scene(model: StylosModel, photos: Photos | str | Path | Sequence[Picture]) -> EncodedScene:
    """Predicts cameras and Gaussians. Anything but `Photos` goes through `load_photos` with its defaults."""
    photos = photos if isinstance(photos, Photos) else load_photos(photos)
    views, height, width = photos.images.shape[:3]
    check_views_fit(model, views, height, width)
    with on_out_of_memory(FEWER_VIEWS):
        pixels = photos.images.to(model.device)
        images = normalize_images(pixels[None])
        tokens = model.aggregator.embed(images)
        geometry = model.geometry(images, tokens)
        original, voxels = _fused(geometry, pixels, model.config)
        cameras = Cameras(geometry.viewmats[0], geometry.Ks[0], ((width, height),) * views, photos.names)
        del geometry
        content = model.encode_content(images, tokens)
    return EncodedScene(original, cameras.to("cpu"), model, images, content, voxels)


@profiled("fuse voxels")
def _fused(geometry: PixelGeometry, pixels: Tensor, config: ModelConfig) -> tuple[Splats, Voxels | None]:
    _check_finite("cameras or shapes", geometry.poses, geometry.points, geometry.raw)
    points, raw = geometry.points.flatten(0, 3), geometry.raw.flatten(0, 3)
    colors = pixels.flatten(0, 2) / (255 if pixels.dtype == torch.uint8 else 1)
    values, voxels = (points, raw[:, :8], (colors.float() - 0.5) / SH_DC), None
    if config.voxelize:
        voxels = group_voxels(
            points, raw[:, 8], config.voxel_size, weighting=config.weighting, with_index=False
        )
    means, shapes, base = voxels.fuse(*values) if voxels else values
    raw_colors = torch.nn.functional.pad(base[:, :, None], (0, (config.sh_degree + 1) ** 2 - 1)).flatten(1)
    return make_splats(means, shapes, raw_colors, config.opacity_exponent), voxels


def _weighted(style: Style | Sequence[Style], weights: Sequence[float] | None) -> list[tuple[Style, float]]:
    styles = [style] if isinstance(style, Style) else list(style)
    weights = [1.0] * len(styles) if weights is None else list(weights)
    for weight in weights:
        check_value("style_weight", weight, float, 0)
    if len(weights) != len(styles) or not any(weights):
        raise GsstError(
            f"Give each of the {len(styles)} styles a weight, and at least one above 0, not {weights}."
        )
    return [(style, weight) for style, weight in zip(styles, weights, strict=True) if weight > 0]


def _check_finite(what: str, *tensors: Tensor) -> None:
    if not torch.stack([extreme for tensor in tensors for extreme in tensor.aminmax()]).isfinite().all():
        raise GsstError(
            f"The model predicted {what} that are not finite. Try --precision full, or another checkpoint."
        )


@contextmanager
def counted_in_layers(model: StylosModel) -> Iterator[None]:
    """Shows the progress of one pass, which takes minutes on a CPU."""
    config = model.config
    style_blocks = getattr(model.style_aggregator, f"{model.style_aggregator.spans[-1]}_blocks")
    stages = [
        *model.aggregator.global_blocks[: config.taps[-1] + 1],
        model.gaussian_param_head,
        model.depth_head,
        *style_blocks[: config.style_taps[-1] + 1],
        model.style_gaussian_param_head,
    ]
    with ExitStack() as stack:
        if model.device.type == "cpu":
            advance = stack.enter_context(progress_bar("Stylos", len(stages)))
            for stage in stages:
                stack.enter_context(stage.register_forward_hook(lambda *_: advance()))
        yield
