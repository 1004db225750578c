"""What a PLY holds besides its Gaussians: antialiasing, statements about its world, and extra columns."""

import logging
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gsst.io.splats.gaussians import NORMALS, Gaussians
from gsst.io.splats.ply_table import PlyTable
from gsst.scene.settings import Vector
from gsst.scene.world import AXES_NAMES, VERTICAL_PREFIX, World

# Brush's and Postshot's spellings, without spaces.
_ANTIALIASING = re.compile(
    r"splatrendermode:(\w+)|(?:postshot\.)?anti_?alias(?:ed|ing)[:=]?([01]|true|false)"
)
_AXES_PREFIX, _OFFSET_PREFIX = "Coordinate system:", "World offset:"
_Y_UP_WRITERS = re.compile("houdini|gsops", re.IGNORECASE)
_WORLD_ELEMENTS = ("up_axis", "chirality")


def empty_scene(table: PlyTable, sh_degree: int, used: Collection[str]) -> Gaussians:
    """A scene to decode into, with room for each vertex column that is not among the `used`."""
    vertices = table.elements["vertex"]
    extras = {
        name: np.zeros(vertices.count, np.dtype(code).newbyteorder("="))
        for name, code in vertices.types.items()
        if name not in used
    }
    scene = Gaussians.empty(vertices.count, sh_degree, _is_antialiased(table.comments))
    return replace(scene, world=_read_world(table), extras=extras)


def copy_extras(block: Gaussians, records: np.ndarray) -> None:
    for name, column in block.extras.items():
        if records[name].any():  # Memory that stays zero is never taken, and most normals are zero.
            column[:] = records[name]


def without_blank_normals(scene: Gaussians) -> Gaussians:
    if any(scene.extras[name].any() for name in NORMALS if name in scene.extras):
        return scene
    return replace(
        scene, extras={name: column for name, column in scene.extras.items() if name not in NORMALS}
    )


def _is_antialiased(comments: Sequence[str]) -> bool:
    found = (_ANTIALIASING.fullmatch("".join(comment.lower().split())) for comment in comments)
    modes = [match[1] or match[2] for match in found if match]
    return bool(modes) and modes[-1] in ("mip", "1", "true")


def _read_world(table: PlyTable) -> World:
    def last(prefix: str) -> str | None:
        return next((text for text in table.comments[::-1] if text.lower().startswith(prefix.lower())), None)

    def element(name: str) -> int | None:
        if name not in table.elements or table.elements[name].count != 1:
            return None
        try:
            return int(np.uint8(int(table.read(name)[0][0])))
        except (ValueError, OverflowError, IndexError):
            logging.getLogger("gsst").warning("%s: ignored its %s, which is not one byte.", table.path, name)
            return None

    axes = (last(_AXES_PREFIX) or "")[len(_AXES_PREFIX) :].strip().upper()
    return World(
        axes if axes in AXES_NAMES else None,
        last(VERTICAL_PREFIX),
        element("up_axis"),
        element("chirality"),
        _parse_offset((last(_OFFSET_PREFIX) or "")[len(_OFFSET_PREFIX) :]),
        (0.0, 1.0, 0.0) if any(map(_Y_UP_WRITERS.search, table.comments)) else None,
    )


def _parse_offset(text: str) -> Vector | None:
    try:
        x, y, z = map(float, text.split())
    except ValueError:
        return None
    return (x, y, z) if math.isfinite(x + y + z) else None


def comments_of(scene: Gaussians) -> list[str]:
    world = scene.world
    comments = [
        "SplatRenderMode: mip" if scene.antialiased else None,
        world.as_vertical_comment(),
        world.axes and f"{_AXES_PREFIX} {world.axes}",
        world.offset and f"{_OFFSET_PREFIX} {' '.join(f'{part:.17g}' for part in world.offset)}",
    ]
    return [comment for comment in comments if comment]


def closing_elements(world: World) -> tuple[dict[str, tuple[int, np.dtype]], bytes]:
    """The elements that follow the Gaussians: for the header, and their bytes."""
    values = {name: value for name in _WORLD_ELEMENTS if (value := getattr(world, name)) is not None}
    return {name: (1, np.dtype([(name, "u1")])) for name in values}, bytes(values.values())
