"""Which pixels of a style picture are paint: not its transparent ones, nor a plain border or mount."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from gsst.errors import GsstError

_PLAIN = 0.05  # the most that a border's pixel differs from the border's colour
_BLEMISHES = 0.03  # the share of a border's line that may differ more: dust, JPEG ringing or a caption
_MOST_BORDERS = 3  # as in a frame, a mount and a margin
_LEAST_KEPT = 0.2  # of each side; what is left of a plainer picture is no picture within a border
_SOLID_SIDE = 32  # paint is solid if it fills cells of a grid this fine
_LEAST_SOLID = 0.4  # of the paint


@dataclass(frozen=True, eq=False)
class Paint:
    image: Tensor  # [H, W, 3]; where it was transparent, it has the colours of the paint nearby
    alpha: Tensor | None  # [H, W] in 0..1, unless all of it is paint
    depth: Tensor | None  # [H, W] where the picture was cropped, and otherwise as given

    def colors(self) -> Tensor:
        """[pixels, 1, 3] a picture of nothing but the paint."""
        return (self.image.flatten(0, 1) if self.alpha is None else self.image[self.alpha > 0.5])[:, None]


def find_paint(
    image: Tensor, alpha: Tensor | None = None, depth: Tensor | None = None, ground: Tensor | None = None
) -> Paint:
    """From a picture [H, W, 3] that is laid on white, with its alpha and its depth, all on the CPU.

    A drawing, which is only lines or flat shapes, goes on `ground` [h, w, 3], or on a grey that shows it.
    """
    if alpha is not None and not alpha.any():
        raise GsstError("The picture is wholly transparent, so it has nothing to paint with.")
    bounds = _paint_bounds(image, alpha)
    if depth is not None and image[bounds].shape != image.shape:
        depth = _stretched(depth[..., None], image)[bounds][..., 0]
    if alpha is None:
        return Paint(image[bounds], None, depth)
    alpha = alpha[bounds]
    image = _own_colors(image[bounds], alpha)
    if not _is_drawing(image, alpha):
        return Paint(image, alpha / alpha.max(), depth)
    if ground is None:
        ground = torch.full((1, 1, 3), 0.25 if image.mean() > 0.5 else 0.75)
    return Paint(_stretched(ground, image).lerp(image, alpha[..., None]), None, alpha)


def _stretched(picture: Tensor, over: Tensor) -> Tensor:
    planes = picture.float().permute(2, 0, 1)[None]
    return functional.interpolate(planes, over.shape[:2], mode="bilinear", antialias=True)[0].permute(1, 2, 0)


def _paint_bounds(image: Tensor, alpha: Tensor | None) -> tuple[slice, slice]:
    """The rows and columns of `image` [H, W, 3] within its transparent margin and its plain borders."""
    top, left, (bottom, right) = 0, 0, image.shape[:2]
    if alpha is not None:
        rows, columns = ((alpha > alpha.max() / 2).any(dim=dim).nonzero() for dim in (1, 0))
        top, bottom, left, right = int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1
        if (
            alpha[top:bottom, left:right].mean() < 0.99
        ):  # a cut-out, whose clear corners would pass for a border
            return slice(top, bottom), slice(left, right)
    for _ in range(_MOST_BORDERS):
        above, below = _border(image[top:bottom, left:right])
        top, bottom = top + above, bottom - below
        before, after = _border(image[top:bottom, left:right].transpose(0, 1))
        left, right = left + before, right - after
        if not (above or before):
            break
    return slice(top, bottom), slice(left, right)


def _border(image: Tensor) -> tuple[int, int]:
    """How many rows at the top and at the bottom are of one plain colour. A plain sky has no twin below."""
    sample = image[:, :: max(1, image.shape[1] // 256)]
    color = sample[0].median(dim=0).values
    plain = ((sample - color).abs().amax(dim=2) > _PLAIN).float().mean(dim=1) <= _BLEMISHES
    above, below = (int(rows.cumprod(dim=0).sum()) for rows in (plain, plain.flip(0)))
    seam = 1 + len(image) // 400  # resampling has mixed the border into the next rows
    if not (above and below) or len(image) - above - below - 2 * seam < _LEAST_KEPT * len(image):
        return 0, 0
    return above + seam, below + seam


def _own_colors(image: Tensor, alpha: Tensor) -> Tensor:
    """The paint's own colours, from a picture laid on white. Clear pixels take those of the paint nearby."""
    alpha = alpha[..., None]
    layers = torch.cat([image - (1 - alpha), alpha], dim=-1).permute(2, 0, 1)[None]
    return _filled(layers)[0].permute(1, 2, 0).clamp(0, 1)


def _filled(layers: Tensor) -> Tensor:
    """[1, 3, H, W] from premultiplied colours and alpha: a pyramid, each level laid over the coarser one."""
    color, alpha = layers[:, :3], layers[:, 3:]
    if layers.shape[2:] == (1, 1):
        return color / alpha.clamp(min=1e-8)
    height, width = layers.shape[2:]
    coarse = _filled(functional.adaptive_avg_pool2d(layers, ((height + 1) // 2, (width + 1) // 2)))
    under = functional.interpolate(coarse, layers.shape[2:], mode="bilinear")
    return under.lerp(color / alpha.clamp(min=1e-8), (8 * alpha).clamp(max=1))


def _is_drawing(colors: Tensor, alpha: Tensor) -> bool:
    """Whether the paint is only lines or flat shapes, which show nothing without a ground behind them."""
    cells = functional.adaptive_avg_pool2d(alpha[None] / alpha.max(), _SOLID_SIDE)
    if cells.min() > 0.9:
        return False
    is_flat = colors[alpha > alpha.max() / 2].std(dim=0, correction=0).max() < _PLAIN / 2
    return bool(is_flat or cells[cells > 0.9].sum() < _LEAST_SOLID * cells.sum())
