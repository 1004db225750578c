"""Opens pictures with Pillow, under gsst's limits instead of Pillow's."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import IO

from PIL import Image, UnidentifiedImageError

from gsst.io.limits import MAX_IMAGE_SIDE, check_image_size

_LIFTED_LIMIT = MAX_IMAGE_SIDE**2
_lifting = RLock()


@contextmanager
def open_image(source: Path | IO[bytes], name: Path | str, formats: tuple[str, ...]) -> Iterator[Image.Image]:
    """A picture whose pixels are not decoded yet. "HEIF" among the formats loads pillow-heif."""
    with ExitStack() as stack:
        stream = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
        image = None
        # Where the host has made Pillow's warning an error, it is raised.
        with suppress(Image.DecompressionBombError, Image.DecompressionBombWarning):
            image = _identified(stream, formats)
        if image is None or image.width * image.height > _hosts_limit():
            stack.enter_context(_limit_lifted())
            try:
                image = image or _identified(stream, formats)
            except Image.DecompressionBombError as error:
                raise ValueError(f"it is over {MAX_IMAGE_SIDE:,} pixels a side") from error
        check_image_size(*image.size, name)
        yield stack.enter_context(image)


def _identified(stream: IO[bytes], formats: tuple[str, ...]) -> Image.Image:
    """As `Image.open`, which would warn of a large picture, and would need HEIF registered for everyone."""
    for name in formats:
        stream.seek(0)
        if name == "HEIF":
            from pillow_heif import HeifImageFile, is_supported

            if is_supported(stream):
                return HeifImageFile(stream)
            continue
        if name not in Image.OPEN:
            Image.preinit() if name in ("JPEG", "PNG") else Image.init()
        factory, accept = Image.OPEN.get(name, (None, None))
        answer = accept(stream.read(16)) if accept else True  # Text says why a codec is missing.
        stream.seek(0)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            if factory and answer and not isinstance(answer, str):
                return factory(stream, "")
    raise UnidentifiedImageError("it is not a picture")


def _hosts_limit() -> float:
    limit = Image.MAX_IMAGE_PIXELS
    if limit == _LIFTED_LIMIT:  # Another thread is about to lower it again.
        with _lifting:
            limit = Image.MAX_IMAGE_PIXELS
    return limit or float("inf")


@contextmanager
def _limit_lifted() -> Iterator[None]:
    """The limit belongs to the whole process. It rises only while a picture needs it to, and only to ours."""
    with _lifting:
        earlier, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, _LIFTED_LIMIT
        try:
            yield
        finally:
            if Image.MAX_IMAGE_PIXELS == _LIFTED_LIMIT:  # Or the host has set its own meanwhile.
                Image.MAX_IMAGE_PIXELS = earlier
