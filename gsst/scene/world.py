"""What a file says about the world that its scene is in. Nothing here imports torch."""

import math
from dataclasses import dataclass, field, replace

from gsst.scene.settings import Vector

AXES_NAMES = (
    *("LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF"),
    *("LFD", "RFD", "LFU", "RFU", "LBD", "RBD", "LBU", "RBU"),
)
"""Where x, y and z point: left or right, up or down, forward or back. In the order of SPZ's codes, from 1."""

_RIGHT_HANDED = ("RDF", "RUB", "RFU", "RBD", "LDB", "LUF", "LFD", "LBU")
_OPPOSITES = str.maketrans("UDFB", "DUBF")
# Brush writes and reads the up direction with its z negated. Its "y" is a PLY's usual -y.
_VERTICAL_LETTERS = {"x": (1.0, 0.0, 0.0), "y": (0.0, -1.0, 0.0), "z": (0.0, 0.0, 1.0)}
VERTICAL_PREFIX = "vertical axis:"


@dataclass(frozen=True)
class World:
    """Each statement is kept as its file made it. None of them changes a scene's numbers."""

    axes: str | None = None  # one of AXES_NAMES, from SPZ's extension
    vertical_comment: str | None = None  # Brush's and nerfstudio's "Vertical axis: ..."
    up_axis: int | None = None  # Adobe's and Babylon's PLY element: 0, 1 or 2 for x, y or z
    chirality: int | None = None  # its companion: 0 is left-handed
    offset: Vector | None = None  # adding it to a position gives the georeferenced one
    # No statement, and never written: the up that is usual in the file's format, or with its writer.
    usual_up: Vector | None = field(default=None, compare=False)

    @property
    def up(self) -> Vector | None:
        """The unit vector that the file declares to be up, if it does."""
        if self.axes:
            return _up_of(self.axes)
        if self.vertical_comment and (up := _parse_vertical(self.vertical_comment)):
            return up
        if self.up_axis in (0, 1, 2):
            return float(self.up_axis == 0), float(self.up_axis == 1), float(self.up_axis == 2)
        return None

    @property
    def is_left_handed(self) -> bool:
        return self.axes not in _RIGHT_HANDED if self.axes else self.chirality == 0

    def as_axes(self) -> str | None:
        """The name of axes with this up and handedness. Only y and z can be vertical in one."""
        fitting = (
            name
            for name in AXES_NAMES
            if name[0] == "R" and _up_of(name) == self.up and (name in _RIGHT_HANDED) != self.is_left_handed
        )
        return self.axes or next(fitting, None)

    def as_vertical_comment(self) -> str | None:
        """None where `up_axis` says it, or nothing does."""
        if self.vertical_comment or self.up is None or self.up_axis is not None:
            return self.vertical_comment
        return _vertical_comment(self.up)

    def in_comments(self) -> "World":
        """The same statements without the two PLY elements, on which some readers fail."""
        comment = self.vertical_comment or (self.up and _vertical_comment(self.up))
        return World(self.as_axes() if self.is_left_handed else self.axes, comment, offset=self.offset)

    def flipped(self) -> "World":
        """What is true of the scene after half a turn about x."""
        offset = self.offset and _flip(self.offset)
        if self.axes:
            return World(self.axes.translate(_OPPOSITES), offset=offset)
        if self.up in (None, (1, 0, 0)):
            return replace(self, offset=offset, usual_up=self.usual_up and _flip(self.usual_up))
        # `up_axis` has no negative axes, so the comment takes its place.
        comment = self.up and _vertical_comment(_flip(self.up))
        return World(vertical_comment=comment, chirality=self.chirality, offset=offset)


def _flip(vector: Vector) -> Vector:
    return vector[0], 0.0 - vector[1], 0.0 - vector[2]


def _up_of(axes: str) -> Vector:
    x, y, z = (float(letter == "U") - float(letter == "D") for letter in axes)
    return x, y, z


def _parse_vertical(comment: str) -> Vector | None:
    text = comment.lower().removeprefix(VERTICAL_PREFIX).strip()
    if text in _VERTICAL_LETTERS:
        return _VERTICAL_LETTERS[text]
    try:
        x, y, z = map(float, text.strip("[]").replace(",", " ").split())
    except ValueError:
        return None
    length = math.hypot(x, y, z)
    return (x / length, y / length, 0.0 - z / length) if 0 < length < math.inf else None


def _vertical_comment(up: Vector) -> str:
    letters = (letter for letter, direction in _VERTICAL_LETTERS.items() if direction == up)
    return "Vertical axis: " + next(letters, f"{up[0]:.7g} {up[1]:.7g} {0.0 - up[2]:.7g}")
