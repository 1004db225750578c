"""Several labelled pictures as one."""

import math
from collections.abc import Sequence

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from gsst.pictures.depth import color_depth, depth_limits
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.sky import without_sky
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range, spread_indices

Picture = Tensor | Image.Image
"""A tensor is [H, W, 3] in 0..1."""

_GAP = 4
_PAPER = (38, 38, 42)


def to_image(picture: Picture) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture.convert("RGB")
    return Image.fromarray(picture.detach().clamp(0, 1).mul(255).round().byte().cpu().numpy())


def labelled(image: Image.Image, label: str) -> Image.Image:
    """Writes `label` in the image's top left corner, in place."""
    if label:
        draw, size = ImageDraw.Draw(image, "RGBA"), max(11, max(image.size) // 36)
        font, margin = ImageFont.load_default(size), size // 3
        label = " ".join(label.split())[:200]
        width = draw.textlength(label, font)
        draw.rectangle((0, 0, width + 2 * margin, size + 2 * margin), fill=(0, 0, 0, 170))
        draw.text((margin, margin + size // 2), label, font=font, fill="white", anchor="lm")
    return image


def contact_sheet(
    pictures: Sequence[Picture],
    labels: Sequence[str] = (),
    *,
    columns: int | None = None,
    cell: tuple[int, int] | None = None,
) -> Image.Image:
    """A grid, filled row by row. Each picture is fitted into `cell`, by default the largest one's size."""
    images = [to_image(picture) for picture in pictures]
    width, height = cell or (max(image.width for image in images), max(image.height for image in images))
    columns = columns or min(len(images), math.ceil(math.sqrt(1.4 * len(images) * height / width)))
    rows = math.ceil(len(images) / columns)
    sheet = Image.new("RGB", (columns * (width + _GAP) - _GAP, rows * (height + _GAP) - _GAP), _PAPER)
    for index, (image, label) in enumerate(zip(images, labels or [""] * len(images), strict=True)):
        row, column = divmod(index, columns)
        sheet.paste(
            labelled(_fitted(image, width, height), label), (column * (width + _GAP), row * (height + _GAP))
        )
    return sheet


@torch.no_grad()
@profiled("pictures")
def views_sheet(splats: Splats, cameras: Cameras, *, most: int = 64, long_side: int = 256) -> Image.Image:
    """What each camera sees, or an even choice of `most` of them."""
    near, views = depth_range(splats, cameras).near, spread_indices(len(cameras), most)
    # Rendered at twice the size, since a small render thickens every Gaussian.
    shown = cameras[views].resized(2 * long_side).to(splats.device)
    images = [
        to_image(render(splats, shown[view], near=near).color[0]).reduce(2) for view in range(len(shown))
    ]
    return contact_sheet(images, shown.names or [str(view) for view in views])


@torch.no_grad()
@profiled("pictures")
def before_after_sheet(
    before: Splats, after: Splats, cameras: Cameras, styles: Sequence[Picture] = (), *, long_side: int = 756
) -> Image.Image:
    """The styles, then for each of two views a row: colour before and after, and depth before and after."""
    near, subject = depth_range(before, cameras).near, without_sky(before)
    shown = cameras[spread_indices(len(cameras), 6)[:2]].resized(min(long_side, max(cameras.sizes[0])))
    pictures: list[Picture] = []
    for view in range(len(shown)):
        pair = [render(scene, shown[view].to(scene.device), near=near) for scene in (before, after)]
        limits = depth_limits(pair[:1] if subject is before else [render(subject, shown[view], near=near)])
        pictures += [each.color[0] for each in pair] + [color_depth(each, limits)[0] for each in pair]
    grid = contact_sheet(pictures, ["before", "after", "depth before", "depth after"] * len(shown), columns=4)
    if not styles:
        return grid

    labels = [f"style {index + 1}" for index in range(len(styles))] if len(styles) > 1 else ["style"]
    cell = (max(shown.sizes[0]), max(1, (grid.height + _GAP) // len(styles) - _GAP))
    column = contact_sheet(styles, labels, columns=1, cell=cell)
    sheet = Image.new("RGB", (column.width + _GAP + grid.width, grid.height), _PAPER)
    sheet.paste(column, (0, 0))
    sheet.paste(grid, (column.width + _GAP, 0))
    return sheet


def _fitted(image: Image.Image, width: int, height: int) -> Image.Image:
    factor = min(width / image.width, height / image.height)
    size = (max(1, round(image.width * factor)), max(1, round(image.height * factor)))
    cell = Image.new("RGB", (width, height), _PAPER)
    cell.paste(
        image.resize(size, Image.Resampling.LANCZOS), ((width - size[0]) // 2, (height - size[1]) // 2)
    )
    return cell
