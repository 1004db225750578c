"""Settings for choosing viewpoints. Nothing here imports torch."""

import math
from dataclasses import dataclass
from typing import Literal

from gsst.errors import GsstError
from gsst.settings import check_settings, setting

Layout = Literal["auto", "object", "room", "front", "place"]
PathKind = Literal["auto", "orbit", "spiral", "interpolated"]
Vector = tuple[float, float, float]


def parse_up(text: str) -> Vector:
    """The unit vector that "z", "-y" or "0.1,-1,0" names."""
    word = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    axes = {f"{sign}{axis}": (axis, float(f"{sign}1")) for sign in ("", "+", "-") for axis in "xyz"}
    if word in axes:
        axis, sign = axes[word]
        values = [sign if other == axis else 0.0 for other in "xyz"]
    else:
        try:
            values = [float(part) for part in word.strip("()[]").replace(",", " ").split()]
        except ValueError:
            values = []
    length = math.hypot(*values)
    if len(values) != 3 or not 0 < length < math.inf:
        raise GsstError(f"{text!r} is not an up direction. Use an axis such as z or -y, or 0.1,-1,0.")
    return values[0] / length, values[1] / length, values[2] / length


@dataclass(frozen=True)
class ViewpointSettings:
    """What to override when viewpoints are chosen from a splat alone."""

    up: str | None = setting(None, "Which way is up, where there are no cameras: z, -y, or 0.1,-1,0.")
    layout: Layout = setting("auto", "Orbit an object, stand in a room, stay in front, or cover a place.")
    views: int | None = setting(
        None, "How many viewpoints to choose; by default, what the scene needs.", 1, 500
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if self.up is not None:
            parse_up(self.up)
