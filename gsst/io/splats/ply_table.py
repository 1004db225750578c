"""The PLY container: its header, and the rows of an element. Columns are found by name and declared type."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gsst.io.limits import check_gaussian_count
from gsst.io.splats.blocks import LARGE_BLOCK_ROWS, for_blocks, row_blocks

_MAX_HEADER_BYTES = 1 << 20
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {
    name: code
    for code, names in {
        "i1": "char int8",
        "u1": "uchar uint8",
        "i2": "short int16",
        "u2": "ushort uint16",
        "i4": "int int32",
        "u4": "uint uint32",
        "f2": "half float16",
        "f4": "float float32",
        "f8": "double float64",
    }.items()
    for name in names.split()
}
TYPE_NAMES = {code: name for name, code in reversed(_TYPES.items())}
# CloudCompare puts "scalar_" before every column that it does not know, and its converters add "scal_".
_PREFIXED = re.compile(r"(?:scalar_|scal_)+(opacity|opacity_linear|filter_3D|(?:f_dc|f_rest|scale|rot)_\d+)")


@dataclass
class Element:
    count: int
    types: dict[str, str] = field(default_factory=dict)  # numpy's code for each column, in file order
    has_lists: bool = False

    @property
    def dtype(self) -> np.dtype:
        if self.has_lists:
            raise ValueError("it has list properties in or before the vertices")
        return np.dtype(list(self.types.items()))


class PlyTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.elements: dict[str, Element] = {}
        self.comments: list[str] = []
        with path.open("rb") as file:
            start = file.read(_MAX_HEADER_BYTES)
        end = re.search(rb"^[ \t]*end_header[ \t]*(\r?)\n", start, re.MULTILINE)
        if end is None:
            raise ValueError("its header has no end, so it is cut short or damaged")
        self._body, self._crlf = end.end(), bool(end[1])
        self._parse(start[: end.start()].decode("ascii", "replace").split("\n")[1:])

    def _parse(self, lines: list[str]) -> None:
        encoding, element = "", None
        for line in lines:
            match line.split():
                case ["format", name, _] if name in _BYTE_ORDERS:
                    encoding = name
                case ["comment", *words]:
                    self.comments.append(" ".join(words))
                case ["element", name, count] if encoding and count.isdecimal() and name not in self.elements:
                    element = self.elements[name] = Element(int(count))
                case ["property", "list", _, _, _] if element:
                    element.has_lists = True
                case ["property", kind, name] if element and kind in _TYPES and name not in element.types:
                    element.types[name] = _BYTE_ORDERS[encoding] + _TYPES[kind]
                case [] | ["obj_info", *_]:
                    pass
                case _:
                    raise ValueError(f"the header line {line.strip()[:80]!r} is wrong or repeated")
        self.is_text = encoding == "ascii"
        if vertices := self.elements.get("vertex"):
            vertices.types = _unprefixed(vertices.types)

    def check_size(self) -> None:
        """Holds the header's claims against the file's size. Call it before allocating."""
        present = self.path.stat().st_size - self._body
        fixed = [element for element in self.elements.values() if not element.has_lists]
        if self.is_text:  # The shortest number is a digit and a space.
            needed = sum(2 * element.count * len(element.types) for element in fixed) - 1
        else:
            needed = sum(element.count * element.dtype.itemsize for element in fixed)
        vertices = self.elements["vertex"]
        if present < needed:
            raise ValueError(
                f"it is truncated: {vertices.count:,} vertices need {needed:,} bytes and it has {present:,}"
            )
        check_gaussian_count(vertices.count, self.path)
        surplus = 0 if self.is_text or len(fixed) < len(self.elements) else present - needed
        if self._crlf and surplus > 2:
            raise ValueError("it was copied as text, which changed the line-end bytes among its numbers")
        if surplus >= vertices.dtype.itemsize:
            logging.getLogger("gsst").warning(
                "%s: ignored %s bytes that its header does not describe.", self.path, f"{surplus:,}"
            )

    def scan(self, name: str, use: Callable[[slice, np.ndarray], object]) -> None:
        """Hands blocks of an element's records to `use`, from several threads."""
        element = self.elements[name]
        dtype = element.dtype
        earlier = list(self.elements.values())[: list(self.elements).index(name)]
        if self.is_text:
            self._scan_text(element, sum(other.count for other in earlier), use)
            return
        start = self._body + sum(other.count * other.dtype.itemsize for other in earlier if other.count)
        with self.path.open("rb") as file:
            for_blocks(
                lambda rows: use(rows, read_records(file, start, dtype, rows)),
                element.count,
                LARGE_BLOCK_ROWS,
            )

    def _scan_text(self, element: Element, skipped: int, use: Callable[[slice, np.ndarray], object]) -> None:
        with self.path.open("rb") as file:
            file.seek(self._body)
            lines = islice(filter(bytes.strip, file), skipped, None)
            for rows in row_blocks(element.count):
                block = list(islice(lines, rows.stop - rows.start))
                if len(block) < rows.stop - rows.start:
                    raise ValueError(
                        f"it is truncated: it has fewer than the {element.count:,} rows declared"
                    )
                use(rows, np.loadtxt(block, element.dtype, comments=None, ndmin=1))

    def read(self, name: str) -> np.ndarray:
        """All the records of an element."""
        records = np.empty(self.elements[name].count, self.elements[name].dtype)
        self.scan(name, records.__setitem__)
        return records


def _unprefixed(types: dict[str, str]) -> dict[str, str]:
    renamed = {}
    for name, code in types.items():
        plain = match[1] if (match := _PREFIXED.fullmatch(name)) else name
        renamed[name if plain in types or plain in renamed else plain] = code
    return renamed


def read_records(file: BinaryIO, start: int, dtype: np.dtype, rows: slice) -> np.ndarray:
    """Rows of a table that begins at byte `start`. Threads may share the file."""
    raw = np.empty((rows.stop - rows.start) * dtype.itemsize, np.uint8)
    if os.preadv(file.fileno(), [raw.data], start + rows.start * dtype.itemsize) < raw.size:
        raise EOFError("it became shorter while it was read")
    return raw.view(dtype)


def columns(records: np.ndarray, names: Sequence[str], dtype: type = np.float32) -> np.ndarray:
    """[rows, len(names)] values of the named columns."""
    return np.stack([records[name] for name in names], axis=1, dtype=dtype, casting="unsafe")


def record_of(code: str, names: Iterable[str]) -> np.dtype:
    return np.dtype([(name, code) for name in names])


def header_bytes(elements: Mapping[str, tuple[int, np.dtype]], comments: Iterable[str]) -> bytes:
    """A binary header. Each element is given as its row count and the type of its records."""
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    for element, (count, record) in elements.items():
        lines.append(f"element {element} {count}")
        lines += [f"property {TYPE_NAMES[record[name].str[1:]]} {name}" for name in record.names or ()]
    return "\n".join([*lines, "end_header", ""]).encode()
