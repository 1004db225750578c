"""The depth of a style picture: from Depth Anything V2, from a file, or as a relief of its luminance."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from gsst.errors import GsstError
from gsst.io.images import load_depth
from gsst.networks.hub import WeightsUnavailable
from gsst.networks.pretrained import load_pretrained
from gsst.networks.vgg_weights import IMAGENET_MEAN, IMAGENET_STD
from gsst.profiling import profiled
from gsst.run.cache import Cache

DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"
SOURCE_WORDS = ("auto", "model", "relief")  # Any other source is a file.

_MODEL_SHORT_SIDE = 518  # what the network was trained at
_MODEL_LONG_SIDE = 3 * _MODEL_SHORT_SIDE  # attention's cost is quadratic in the area, so panoramas are shrunk
_RELIEF_BLUR = 1 / 170  # of the short side: about 1.5 pixels at the size that a style is matched at
LUMINANCE = (0.299, 0.587, 0.114)
_ASPECT_TOLERANCE = 1.05

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class StyleDepth:
    depth: Tensor  # [H, W] float32 in 0..1, bright where near
    source: Literal["model", "relief", "file"]


@profiled("style depth")
def style_depth(
    image: Tensor, source: str | Path = "auto", model: str | Path = DEFAULT_MODEL, cache: Cache | None = None
) -> StyleDepth:
    """The depth of an [H, W, 3] picture in 0..1, at its size and on its device.

    `source` is "model", "relief", a file that is bright where near, or "auto": the model if its weights can
    be had, else relief, with a notice. `model` is a hub name or a folder.
    """
    if source == "relief":
        return StyleDepth(relief(image), "relief")
    if source not in ("auto", "model"):
        return StyleDepth(_from_file(Path(source), image), "file")
    try:
        return StyleDepth(predict(image, model, cache), "model")
    except WeightsUnavailable as error:
        if source == "model":
            raise GsstError(f"{error} Or use --style-depth relief.") from error
        logger.warning(
            f"The depth model cannot be had, so the style's depth is a relief of its brightness. "
            f"The cause: {error.cause.rstrip('.')}. "
            "--style-depth relief chooses this without asking the hub, and --style-depth model stops instead."
        )
        return StyleDepth(relief(image), "relief")


def relief(image: Tensor) -> Tensor:
    """Blurred luminance, as if light paint stood proud of dark paint."""
    luminance = (image @ image.new_tensor(LUMINANCE)).cpu().numpy()
    blurred = cv2.GaussianBlur(luminance, (0, 0), max(0.5, _RELIEF_BLUR * min(luminance.shape)))
    return _stretched(torch.from_numpy(blurred)).to(image.device)


@torch.no_grad()
def predict(image: Tensor, model: str | Path = DEFAULT_MODEL, cache: Cache | None = None) -> Tensor:
    """Depth Anything's relative inverse depth, stretched to 0..1."""
    network = (cache or Cache()).get(
        load_pretrained, model, "DepthAnythingForDepthEstimation", "Depth Anything", DEFAULT_MODEL
    )
    network = network.to(image.device)
    height, width = image.shape[:2]
    factor = min(_MODEL_SHORT_SIDE / min(height, width), _MODEL_LONG_SIDE / max(height, width))
    patch = network.config.patch_size
    size = [max(1, round(side * factor / patch)) * patch for side in (height, width)]
    normalized = (image - image.new_tensor(IMAGENET_MEAN)) / image.new_tensor(IMAGENET_STD)
    pixels = functional.interpolate(normalized.permute(2, 0, 1)[None], size, mode="bicubic", antialias=True)
    depth = network(pixel_values=pixels).predicted_depth[0]
    if network.config.depth_estimation_type == "metric":
        depth = 1 / depth.clamp_min(1e-3)
    return _stretched(_resized(depth, height, width))


def _from_file(path: Path, image: Tensor) -> Tensor:
    if not path.is_file():
        raise GsstError(f"The style depth {path} is not a file. Give auto, model, relief or a depth picture.")
    depth = load_depth(path).to(image.device)
    height, width = image.shape[:2]
    stretch = (depth.shape[1] / depth.shape[0]) / (width / height)
    if not 1 / _ASPECT_TOLERANCE <= stretch <= _ASPECT_TOLERANCE:
        raise GsstError(
            f"The style depth {path} is {depth.shape[1]}x{depth.shape[0]}, which is not the shape of the "
            f"style ({width}x{height}). Give the depth of the whole picture."
        )
    return _stretched(_resized(depth, height, width))


def _resized(depth: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(depth[None, None], (height, width), mode="bilinear", antialias=True)[0, 0]


def _stretched(depth: Tensor) -> Tensor:
    """To 0..1. A flat picture gives zeros, not its rounding errors."""
    low, high = depth.aminmax()
    if high - low <= 1e-5 * depth.abs().max():
        return torch.zeros_like(depth)
    return (depth - low) / (high - low)
