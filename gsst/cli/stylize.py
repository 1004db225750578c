"""`gsst stylize`, also installed as `gsst-stylize`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gsst.cli.flags import flags_of, optional, with_flags
from gsst.cli.options import DESTINATION, DEVICE, output
from gsst.cli.profile import PROFILE
from gsst.gast.settings import PRESETS, REGION_CONTROLS, GastSettings
from gsst.scene.settings import ViewpointSettings
from gsst.settings import Keywords
from gsst.stylos.settings import PUBLISHED, StylosSettings

FIRST = (
    *("scene", "style", "output", "preset", "strength", "detail", "geometry", "stroke_size", "keep_colors"),
    *("region", "view", "resume", "force"),
)

_RUN = ("steps", "resolution", "seed")
_CONTROLS = (*REGION_CONTROLS, "keep_colors", "split_budget")

_STYLES = {
    "region": optional(
        list[str],
        "Where each style goes: box: and two corners, sphere: and a centre and radius "
        "(as in sphere:0,1,0,2), a folder of masks, or rest. Strength, detail, geometry, stroke size and "
        "feather can each be given once for each region.",
        "Controls",
        "SHAPE|PATH",
    ),
    "palette": optional(Path, "Take the colours from this picture instead of the style.", "Controls"),
    "style_depth": optional(
        list[str],
        "Each style's depth. auto is the model or, if that cannot be had, a relief of brightness.",
        "Controls",
        "auto|model|relief|PATH",
    ),
}
_CAMERAS = {
    "cameras": optional(
        str,
        "cameras.json, transforms.json, poses_bounds.npy or a COLMAP model. By default they are looked for "
        "beside the scene; with none, or if none are found, views are chosen from the scene.",
        "Views",
        "PATH|none",
    )
}
_CAPTURE = {
    "frames": optional(
        int, "The most frames to take from a video (Stylos: 32), or photos for Stylos.", "Captures"
    ),
    "masks": optional(bool, "Ignore what is black in the capture's masks, if it has any.", "Captures"),
    "reconstruct_steps": optional(int, "As for `gsst reconstruct`.", "Captures"),
    "reconstruct_resolution": optional(int, "By default, enough for the close-ups.", "Captures"),
    "reconstruct_gaussians": optional(int, "As for `gsst reconstruct`.", "Captures"),
}
_STYLOS = {
    "checkpoint": optional(
        str,
        "The Stylos weights, in a folder or on the hub. The published ones are non-commercial.",
        "Stylos",
        "NAME|PATH",
        show_default=PUBLISHED,
    )
}
_NETWORKS = {
    "vgg": optional(str, "A local copy of the VGG-16 weights.", "Networks", "NAME|PATH"),
    "depth_model": optional(
        str, "A Depth Anything V2 model, on the hub or in a folder.", "Networks", "NAME|PATH"
    ),
}
_METHOD = {
    "preset": optional(str, f"One of {', '.join(PRESETS)}.", show_default="standard"),
    "method": optional(str, "gast or stylos.", show_default="gast"),
}
PAINTING = (
    _METHOD,
    flags_of(GastSettings, only=_RUN),
    flags_of(GastSettings, "Controls", only=_CONTROLS, repeated=REGION_CONTROLS),
    _STYLES,
    _CAMERAS,
    flags_of(ViewpointSettings, "Views"),
    _CAPTURE,
    _STYLOS,
    flags_of(StylosSettings, "Stylos"),
    _NETWORKS,
    flags_of(GastSettings, "GAST and its ablations (defaults of the standard preset)"),
)
_INPUTS = {
    "scene": Annotated[Path, Option(help="A splat, a trainer's folder, a folder of photos, or a video.")],
    "style": Annotated[
        list[Path], Option(help="The picture to paint with. Repeat it for several.", metavar="IMAGE")
    ],
    **output("Its extension chooses the format.", Path | None, show_default="SCENE_STYLE.ply"),
}
_BLEND = {"style_weight": optional(list[float], "Each style's share of a blend.", "Controls", "WEIGHT")}


@with_flags(_INPUTS, *PAINTING, _BLEND, DESTINATION, DEVICE, PROFILE)
def stylize(given: Keywords) -> None:
    """Paint a scene in the style of a picture."""
    from gsst.jobs.stylize import run
    from gsst.jobs.stylize_spec import StylizeSpec

    run(StylizeSpec.of(given))
