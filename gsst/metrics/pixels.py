"""Contrast and speckle of an [H, W, 3] picture, over an [H, W] mask."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

# One step of an 8-bit picture. Dividing by less would turn rounding in a flat picture into a large score.
_LEAST_CONTRAST = 1 / 255


def root_mean_square(values: Tensor) -> float:
    return float(values.square().mean().sqrt())


def interior(mask: Tensor) -> Tensor:
    """The pixels of the mask whose neighbours are all in it too."""
    return functional.max_pool2d((~mask).float()[None], 3, 1, 1)[0] == 0


def contrast(image: Tensor, mask: Tensor) -> float:
    """The root mean square difference of the pixels from their mean colour."""
    colors = image[mask]
    return max(root_mean_square(colors - colors.mean(0)), _LEAST_CONTRAST)


def speckle(image: Tensor, mask: Tensor) -> float:
    """What a 3x3 median takes away, over the contrast. Edges and strokes two pixels wide survive a median."""
    median = torch.from_numpy(cv2.medianBlur(image.contiguous().cpu().numpy(), 3)).to(image.device)
    inner = interior(mask)
    return root_mean_square((image - median)[inner]) / contrast(image, mask) if inner.any() else 0.0
