"""Canny's edge detector, on the image's own device."""

import torch
from torch import Tensor

from gsst.ops.derivatives import constant
from gsst.ops.dispatch import float32_under_autocast
from gsst.profiling import profiled


@torch.library.register_fake("gsst::canny")
def _canny_fake(image: Tensor, low: float, high: float) -> Tensor:
    return image.new_empty(image.shape)


constant("canny")
float32_under_autocast("canny")


@profiled("canny")
def canny(image: Tensor, low: float, high: float) -> Tensor:
    """The edges of an [H, W] image, exactly as `cv2.Canny(image, low, high)` finds them. No gradient.

    A uint8 image gives 0 and 255. A float32 image in 0..1 is read as `trunc(255 * image)` and gives 0 and 1.
    """
    return torch.ops.gsst.canny(image, low, high)
