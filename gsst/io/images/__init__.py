"""Pictures in and out: styles, photos, masks and depth maps. A size is (width, height)."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from torch import Tensor

from gsst.errors import GsstError
from gsst.io.files import map_array, reading, writing
from gsst.io.image_files import open_image
from gsst.io.images.photos import list_photos
from gsst.io.limits import check_image_size

__all__ = [
    "list_photos",
    "load_depth",
    "load_image",
    "load_mask",
    "load_photo",
    "load_with_alpha",
    "photo_size",
    "save_png",
]

Picture = Path | str | Image.Image | np.ndarray | Tensor
Size = tuple[int, int]

# HEIF is last, so that pillow-heif and its codecs are loaded only for a file that Pillow does not know.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "HEIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_UNDONE_BY = {6: 8, 8: 6}  # Every other turn undoes itself.


def load_image(source: Picture, long_side: int | None = None) -> Tensor:
    """[H, W, 3] sRGB in 0..1, as a viewer shows it: upright, and on white where it is transparent.

    It is shrunk to `long_side` if it is larger. An array or tensor is [H, W] or [H, W, 1, 3 or 4], of bytes
    or of floats in 0..1.
    """
    return load_with_alpha(source, long_side)[0]


def load_with_alpha(source: Picture, long_side: int | None = None) -> tuple[Tensor, Tensor | None]:
    """What `load_image` gives, and the picture's alpha [H, W] if any of it is transparent."""
    if isinstance(source, np.ndarray | Tensor):
        return _from_array(source, long_side)
    with _opened(source) as image:
        orientation, profile = _orientation(image), image.info.get("icc_profile")
        size = fitted_size(image.size, long_side)
        image.draft(None, (2 * size[0], 2 * size[1]))  # A huge JPEG is decoded at a fraction of its size.
        image = _to_srgb(_resized(_eight_bit(image), size), profile)
        return _on_white(_tensor(_turned(image, orientation)) / 255)


def load_photo(path: Path | str, *, upright: bool, size: Size | None = None) -> Tensor:
    """[H, W, 3] bytes, or [H, W, 4] with alpha. Posed photos need `upright=False`: poses ignore EXIF."""
    with _opened(path) as image:
        orientation = _orientation(image) if upright else _back_to_stored(image)
        stored = image.size if size is None else _swapped(size, orientation)
        image.draft(None, (2 * stored[0], 2 * stored[1]))
        return _tensor(_turned(_to_srgb(_resized(_eight_bit(image), stored), None), orientation))


def read_exif(path: Path | str) -> tuple[dict[int, Any], int]:
    """A photo's EXIF tags, those of its exposure too, and the orientation that shows it upright."""
    with _opened(path) as image:
        exif = image.getexif()
        orientation = image.info.get("original_orientation") or _orientation(image)
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, orientation


def photo_size(path: Path | str, *, upright: bool) -> Size:
    with _opened(path) as image:
        return _swapped(image.size, _orientation(image) if upright else _back_to_stored(image))


def load_mask(path: Path | str, size: Size | None = None) -> Tensor:
    """[H, W] in 0..1: the alpha channel if any of it is transparent, and otherwise the brightest channel."""
    pixels = load_photo(path, upright=True)
    has_cutout = pixels.shape[2] == 4 and bool(pixels[..., 3].min() < 255)
    values = pixels[..., 3] if has_cutout else pixels[..., :3].amax(dim=2)
    # Segmentation tools save 0 and 1.
    return _resampled(values / (1.0 if values.max() == 1 else 255.0), size).clamp(0, 1)


def load_photo_mask(path: Path | str, photo: Path | str | None = None) -> np.ndarray:
    """[H, W] bytes: 255 for the pixels to use, and 0 for those to ignore.

    With `photo`, it is turned as that is to stand upright, unless its shape shows that it already does.
    """
    mask = Image.fromarray((load_mask(path) > 0.5).byte().mul_(255).numpy())
    if photo is not None:
        orientation, (width, height) = read_exif(photo)[1], photo_size(photo, upright=True)
        if orientation not in _SIDEWAYS or (mask.width > mask.height) != (width > height):
            mask = _turned(mask, orientation)
    return np.array(mask)


def load_depth(path: Path | str, size: Size | None = None) -> Tensor:
    """[H, W] values as they are stored, from a grey picture of any bit depth or a .npy file."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        with reading(path, "a depth map"):
            stored = map_array(path)
            stored = stored if stored.ndim == 2 else stored.squeeze()
            if stored.ndim != 2 or not stored.size:
                raise GsstError(f"{path} has shape {stored.shape}. Save the depth as [height, width].")
            check_image_size(stored.shape[1], stored.shape[0], path)
            depth = torch.from_numpy(np.array(stored, np.float32))
    else:
        depth = _depth_of_picture(path)
    finite = depth[depth.isfinite()]
    if not len(finite):
        raise GsstError(f"{path} holds no finite depth. Make the depth map again.")
    low, high = float(finite.min()), float(finite.max())
    return _resampled(depth.nan_to_num(low, high, low), size)


def save_png(image: Tensor | np.ndarray | Image.Image, path: Path | str) -> None:
    """Writes [H, W], [H, W, 3] or [H, W, 4] pixels, given as bytes or as floats in 0..1."""
    if not isinstance(image, Image.Image):
        pixels = torch.as_tensor(image).detach()
        if pixels.dtype != torch.uint8:
            pixels = (pixels.float().nan_to_num().clamp(0, 1) * 255).round().byte()
        image = Image.fromarray(pixels.cpu().numpy())
    with writing(Path(path)) as temporary:
        image.save(temporary, "PNG", compress_level=2)


@contextmanager
def _opened(source: Path | str | Image.Image) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        source.load()  # The caller's picture must not be drafted to a smaller size.
        yield source
        return
    path = Path(source)
    with reading(path, "a picture"), ExitStack() as stack:
        try:
            image = stack.enter_context(open_image(path, path, _FORMATS))
        except UnidentifiedImageError as error:
            raise GsstError(
                f"{path} is not a picture. Save it as JPEG, PNG, WebP, AVIF, HEIC or TIFF."
            ) from error
        yield image


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself.
        return 1
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _back_to_stored(image: Image.Image) -> int:
    """A HEIC photo is decoded upright. This turn gives the sensor's pixels, as a JPEG holds them."""
    applied = image.info.get("original_orientation") or 1
    return _UNDONE_BY.get(applied, applied)


def _swapped(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in _SIDEWAYS else size


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def fitted_size(size: Size, long_side: int | None) -> Size:
    factor = 1.0 if long_side is None else min(1.0, long_side / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _resized(image: Image.Image, size: Size) -> Image.Image:
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3.0)


def _eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that can be resampled: L, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white.
        values = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0)
        top = float(values.max())
        if image.mode == "F":  # Floats have no fixed white, and may overshoot the one they use.
            values *= 255 / next((white for white in (1, 255, 65535) if top <= 2 * white), top)
        elif top > 1:  # Labels of 0 and 1 stay as they are.
            values *= 255 / max(top, 65535)
        return Image.fromarray(np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """RGB or RGBA, through the colour profile if there is one: print and phone colours are off without it."""
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    if profile and image.mode != "L":
        try:
            stored = ImageCms.ImageCmsProfile(BytesIO(profile))
            image = (
                ImageCms.profileToProfile(image, stored, ImageCms.createProfile("sRGB"), outputMode=mode)
                or image
            )
        except (OSError, ImageCms.PyCMSError):
            logging.getLogger("gsst").warning("Ignored a picture's colour profile, which does not fit it.")
    return image if image.mode == mode else image.convert(mode)


def _tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image))


def _on_white(pixels: Tensor) -> tuple[Tensor, Tensor | None]:
    if pixels.shape[2] != 4:
        return pixels, None
    color, alpha = pixels[..., :3], pixels[..., 3]
    return torch.ones_like(color).lerp_(color, alpha[..., None]), alpha.clone() if alpha.min() < 1 else None


def _from_array(source: np.ndarray | Tensor, long_side: int | None) -> tuple[Tensor, Tensor | None]:
    pixels = source.detach().cpu() if isinstance(source, Tensor) else torch.from_numpy(source.copy())
    shape = tuple(pixels.shape)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.numel():
        raise GsstError(f"A picture must have shape [height, width, 3], and this one has {shape}.")
    white = {torch.uint8: 255, torch.uint16: 65535}.get(pixels.dtype, 1)
    pixels = pixels.float() / white
    if not -0.5 <= float(pixels.min()) <= float(pixels.max()) <= 2:
        raise GsstError("A picture must hold bytes, or finite floats in 0..1. Divide this one by its white.")
    (color, alpha), size = _on_white(pixels), fitted_size((shape[1], shape[0]), long_side)
    color = _resampled(color.expand(-1, -1, 3), size).clamp(0, 1).contiguous()
    return color, None if alpha is None else _resampled(alpha, size).clamp(0, 1)


def _resampled(values: Tensor, size: Size | None) -> Tensor:
    """[H, W] or [H, W, C] floats at another size."""
    if size is None or size == (values.shape[1], values.shape[0]):
        return values
    planes = values.reshape(*values.shape[:2], -1).permute(2, 0, 1)[None]
    planes = torch.nn.functional.interpolate(planes, size[::-1], mode="bilinear", antialias=True)
    return planes[0].permute(1, 2, 0).reshape(*size[::-1], *values.shape[2:])


def _depth_of_picture(path: Path) -> Tensor:
    with _opened(path) as image:
        image = _turned(image, _orientation(image))
        if image.mode.startswith(("I", "F", "L")) and len(image.getbands()) == 1:
            return torch.from_numpy(np.array(image, np.float32))
        channels = _tensor(image.convert("RGB")).float()
    if (channels.amax(dim=2) - channels.amin(dim=2)).mean() > 4:
        raise GsstError(f"{path} is in colour, so its depths are ambiguous. Save it in grey, or as .npy.")
    return channels.mean(dim=2)
