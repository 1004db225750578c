"""Settings and presets of GAST. Nothing here imports torch."""

import math
from dataclasses import dataclass
from typing import Literal

from gsst.errors import GsstError
from gsst.settings import check_settings, setting


@dataclass(frozen=True)
class GastSettings:
    """Everything that shapes a run. The defaults are the `standard` preset."""

    steps: int = setting(820, "Optimisation steps; 0 gives the colour match alone.")
    resolution: int = setting(504, "Long side of a wide view, in pixels. Close-ups magnify it.", 32, 16384)
    seed: int = setting(0, "Seed of the order of the views.", 0, 2**63 - 1)
    precision: Literal["auto", "full"] = setting("auto", "auto uses 16 and 8 bits where they are faster.")

    # Controls. A region may have its own value of those in REGION_CONTROLS.
    strength: float = setting(1.0, "How much style: 0 is the input, 1 the full effect.", 0, 2)
    detail: float = setting(
        1.0, "How much of the subject is kept: 0 is abstract, 2 a faithful portrait.", 0, 2
    )
    geometry: float = setting(1.0, "How much the shape changes: 0 leaves it bit for bit.", 0, 4)
    stroke_size: float = setting(1.0, "Size of the style's strokes, relative to the view.", 0.25, 4)
    feather: float = setting(0.0, "Width over which paint fades at a region's edge, as a share of it.", 0, 1)
    keep_colors: bool = setting(False, "Keep the scene's colours and take only the brushwork.")
    split_budget: float = setting(1.5, "Most Gaussians added by splitting, as a share of the input.", 0, 16)

    # The method, and the paper's ablations.
    schedule: Literal["alternating", "joint", "color", "geometry"] = setting(
        "joint", "Which parameters a step changes. geometry also skips the colour match."
    )
    color_steps: int = setting(10, "Colour steps in a round of the alternating schedule.", 1)
    geometry_steps: int = setting(10, "Geometry steps in a round of the alternating schedule.", 1)
    color_features: bool = setting(True, "Match features of the colour image.")
    surface_features: bool = setting(True, "Match features of the lit surface.")
    depth_features: bool = setting(False, "Match features of the depth image.")
    edge_features: bool = setting(False, "Match features of the depth image's edges.")
    negative: bool = setting(False, "Push features away from their farthest match.")
    joint_cosine: bool = setting(False, "Take one cosine over all modalities, not one for each.")
    search: Literal["bold", "nearest"] = setting(
        "bold", "bold gives plain surfaces the style's livelier patches, and searches in fewer channels."
    )

    # How scene and style are shown to the network.
    zoom: float = setting(3.0, "Magnification of the nearest close-ups; 0 trains on whole views.", 0, 16)
    style_height: int = setting(0, "Height of the style in pixels; 0 follows the view.", 0, 4096)
    color_match: Literal["tones", "linear"] = setting("tones", "How colours first move to the style's.")
    neutral_background: bool = setting(True, "Fill empty space with the style's mean colour.")
    edge_threshold: float = setting(50.0, "Canny's upper threshold on 8-bit depth; the lower is an eighth.")
    view_dependence: float = setting(0.0, "Share of the view-dependent colour that is kept.", 0, 1)

    gcfm_weight: float = setting(4.0, "Weight of feature matching.")
    structure_weight: float = setting(21.5, "Weight of keeping the input's lines and features, at detail 1.")
    moments_weight: float = setting(0.6, "Weight of the match to the style's means and covariances.")
    grain_weight: float = setting(3.0, "Weight of the match to the style's finest contrast.")
    roughness_weight: float = setting(0.15, "Weight of fur and noise in the surface.")
    coverage_weight: float = setting(3.0, "Weight of holes, wisps, and paint outside its region.")
    content_weight: float = setting(0.0, "Weight of the distance from the input's features.")
    variation_weight: float = setting(0.0, "Weight of total variation.")
    depth_weight: float = setting(0.0, "Weight of the distance from the input's depth.")
    drift_weight: float = setting(0.0, "Weight of the norm of the change in shapes and opacities.")

    color_rate: float = setting(0.05, "Learning rate of base colours.")
    palette_steps: bool = setting(True, "Move colours fastest along the main axes of the palette.")
    position_rate: float = setting(3e-5, "Learning rate of positions, in the position unit.")
    bend_rate: float = setting(0.0007, "Learning rate of the lattice that moves neighbours together.")
    position_unit: Literal["view", "extent"] = setting(
        "view", "view is the width of a view at each Gaussian; extent is the spread of the cameras."
    )
    scale_rate: float = setting(0.03, "Learning rate of log-scales.")
    rotation_rate: float = setting(0.003, "Learning rate of quaternions.")
    opacity_rate: float = setting(0.03, "Learning rate of opacity logits.")
    final_rate: float = setting(0.05, "Share of each learning rate that is left at the last step.", 0, 1)
    momentum: float = setting(0.6, "Adam's first beta.", 0, 0.999)
    bounded: bool = setting(True, "Limit how far each Gaussian moves, grows and fades.")

    def __post_init__(self) -> None:
        check_settings(self)
        if not (self.color_features or self.surface_features or self.depth_features or self.edge_features):
            raise GsstError("There is nothing to match. Turn on colour, surface, depth or edge features.")
        if self.schedule == "geometry" and self.geometry == 0:
            raise GsstError("The geometry schedule changes nothing with geometry 0. Change one of them.")
        if 0 < self.zoom < 1:
            raise GsstError(f"zoom must be 0, or from 1 to 16, not {self.zoom}.")

    @property
    def photo_side(self) -> int:
        """The long side at which to fit a capture that is to be painted: close-ups need its finer lines."""
        return min(self.resolution * max(1, round(self.zoom * 2 / 3)), max(self.resolution, 1008))

    @property
    def changes_colors(self) -> bool:
        return self.strength > 0 and self.schedule != "geometry"

    @property
    def changes_geometry(self) -> bool:
        return self.strength > 0 and self.geometry > 0 and self.steps > 0 and self.schedule != "color"


REGION_CONTROLS = ("strength", "detail", "geometry", "stroke_size", "feather")
RETIRED = (
    "coarse_share",
    "least_size",
    "variance_floor",
    "detail_weight",
    "speckle_weight",
    "relief_weight",
    "tether",
)
"""Settings that configs of version 1 may give."""

PRESETS = {
    "preview": GastSettings(steps=200, split_budget=0.75, color_rate=0.08, bend_rate=1e-3, scale_rate=0.04),
    "standard": GastSettings(),
    "final": GastSettings(steps=1900, zoom=8.0, split_budget=5.0),
    "paper": GastSettings(
        steps=3000,
        resolution=1008,
        split_budget=0.0,
        schedule="alternating",
        geometry_steps=90,
        surface_features=False,
        depth_features=True,
        edge_features=True,
        negative=True,
        search="nearest",
        zoom=0.0,
        style_height=256,
        color_match="linear",
        neutral_background=False,
        # The paper's 200 is for a false-colour picture of depth, which is four times steeper than grey.
        edge_threshold=50.0,
        view_dependence=1.0,
        gcfm_weight=2.0,
        structure_weight=0.0,
        moments_weight=0.0,
        grain_weight=0.0,
        roughness_weight=0.0,
        coverage_weight=0.0,
        content_weight=0.001,
        variation_weight=0.02,
        depth_weight=10.0,
        drift_weight=1.0,
        color_rate=0.01,
        palette_steps=False,
        position_rate=1e-4,
        bend_rate=0.0,
        position_unit="extent",
        scale_rate=0.005,
        rotation_rate=0.001,
        opacity_rate=0.05,
        final_rate=1.0,
        momentum=0.9,
        bounded=False,
    ),
}


@dataclass(frozen=True)
class Box:
    """A region between two opposite corners, in the scene's own coordinates."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def __post_init__(self) -> None:
        corners = len(self.low) == len(self.high) == 3
        if not (corners and all(low < high for low, high in zip(self.low, self.high, strict=True))):
            raise GsstError(f"A box needs a low corner below its high one in x, y and z; got {self}.")


@dataclass(frozen=True)
class Sphere:
    """A region around a point, in the scene's own coordinates."""

    center: tuple[float, float, float]
    radius: float

    def __post_init__(self) -> None:
        if not (len(self.center) == 3 and all(map(math.isfinite, self.center)) and self.radius > 0):
            raise GsstError(f"A sphere needs a finite centre in x, y and z and a radius above 0; got {self}.")
