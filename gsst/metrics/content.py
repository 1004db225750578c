"""How much of the original picture a stylized one keeps: 1 for all, and about 0 for an unrelated picture."""

import torch
from torch import Tensor
from torch.nn import functional

CONTENT_LAYER = "relu4_2"
SUBJECT_COVER = 0.5
"""A patch counts if this much of it is covered. Patches are large, and a limb or a stem fills none."""

_LAYOUT_CELLS = 32  # on the long side
_PIXELS_PER_PATCH = 21
_FEWEST_PATCHES, _MOST_PATCHES = 8, 37  # DINOv2 was trained at up to 37


def subject_patches(resolution: int) -> int:
    """How many patches DINOv2 gets along a view that is `resolution` pixels long."""
    return min(max(round(resolution / _PIXELS_PER_PATCH), _FEWEST_PATCHES), _MOST_PATCHES)


def content_kept(original: Tensor, stylized: Tensor, cells: Tensor) -> float:
    """The mean cosine between two [h, w, C] maps at the [h, w] `cells`.

    Each map's mean is taken off first: it holds what the whole picture shares, which is its style.
    """
    first, second = (features[cells].float() for features in (original, stylized))
    return float(torch.cosine_similarity(first - first.mean(0), second - second.mean(0)).mean())


def layout_kept(original: Tensor, stylized: Tensor, mask: Tensor) -> float:
    """The correlation of two pictures' brightness on a coarse grid, which strokes are too small to change."""
    side = max(1, max(mask.shape) // _LAYOUT_CELLS)
    planes = torch.stack([torch.ones_like(mask), original.mean(2), stylized.mean(2)]) * mask
    shares, *sums = functional.avg_pool2d(planes, side, ceil_mode=True).flatten(1).double()
    # Each cell's mean brightness less the picture's, weighted by how much of the cell is covered.
    first, second = (
        (part - shares * part.sum() / shares.sum()) / shares.sqrt().clamp(min=1e-9) for part in sums
    )
    return float(torch.cosine_similarity(first, second, dim=0, eps=1e-4))
