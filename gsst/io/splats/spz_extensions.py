"""SPZ's extension records: a type, a length and a payload each. gsst uses the one that names the axes."""

import logging
import os
import struct
from io import BufferedIOBase
from pathlib import Path

from gsst.scene.world import AXES_NAMES

_RECORD = struct.Struct("<II")
_COORDINATE_SYSTEM = 0xADBE0003
_MOST_RECORDS = 1024


def read_axes(source: BufferedIOBase, end: float, path: Path) -> str | None:
    """Reads records up to byte `end` of `source`, or to its end."""
    axes, ignored = None, []
    for _ in range(_MOST_RECORDS):
        if source.tell() + _RECORD.size > end or len(start := source.read(_RECORD.size)) < _RECORD.size:
            break
        kind, length = _RECORD.unpack(start)
        if kind != _COORDINATE_SYSTEM:
            ignored.append(f"0x{kind:08X}")
            source.seek(length, os.SEEK_CUR)
            continue
        if length != 4 or len(payload := source.read(4)) < 4:
            raise ValueError("its coordinate-system extension is damaged")
        if (code := int.from_bytes(payload, "little")) > len(AXES_NAMES):
            ignored.append(f"coordinate system {code}")
        elif code:  # 0 is "unspecified".
            axes = AXES_NAMES[code - 1]
    if ignored:
        names = ", ".join(list(dict.fromkeys(ignored))[:8])
        logging.getLogger("gsst").warning("%s: left out extensions that gsst does not read: %s.", path, names)
    return axes


def axes_record(axes: str) -> bytes:
    return _RECORD.pack(_COORDINATE_SYSTEM, 4) + (AXES_NAMES.index(axes) + 1).to_bytes(4, "little")
