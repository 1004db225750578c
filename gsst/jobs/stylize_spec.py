"""All that a stylization is asked to do. Flags, a config, keywords and a page fill the same spec."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gsst.errors import GsstError
from gsst.gast.settings import PRESETS, REGION_CONTROLS, GastSettings
from gsst.io.images import Picture
from gsst.io.splats import split_name
from gsst.jobs.destination import Destination
from gsst.jobs.styles import STYLE_KEYWORDS, StyleSpec, as_picture, styles_of
from gsst.networks.depth import DEFAULT_MODEL
from gsst.reconstruct.settings import CAPTURE_SETTINGS, ReconstructSettings
from gsst.scene.cameras import Cameras
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import Keywords, as_tuple, fill, flag, names_of, pick, refuse_unknown
from gsst.stylos.settings import StylosSettings

_PAINTING = [
    *names_of(GastSettings),
    "preset",
    "style_depth",
    "palette",
    "depth_model",
    "vgg",
    "view",
    "terms",
]
_SHARED = ["scene", "method", "cameras", "device", *STYLE_KEYWORDS, *names_of(Destination), *_PAINTING]
KEYWORDS = {
    "gast": [*_SHARED, *names_of(ViewpointSettings), *CAPTURE_SETTINGS],
    "stylos": [*_SHARED, *names_of(StylosSettings)],
}


@dataclass(frozen=True, eq=False)
class StylizeSpec:
    scene: Splats | Path
    styles: tuple[StyleSpec, ...]
    gast: GastSettings
    stylos: StylosSettings | None  # With these, Stylos makes the scene, and GAST runs only to refine it.
    preset: str | None  # that `gast` began as
    steps_follow_area: bool  # whether a large scene gets more steps than `gast` has
    capture: ReconstructSettings  # for a scene that is photos or a video
    destination: Destination | None  # None writes nothing.
    viewpoints: ViewpointSettings
    cameras: Cameras | str | Path | None = None
    palette: Picture | None = None
    vgg: str | Path | None = None
    depth_model: str | Path = DEFAULT_MODEL
    device: str | torch.device = "auto"
    terms: Mapping[str, Callable[..., torch.Tensor]] | None = None

    @staticmethod
    def of(given: Keywords) -> "StylizeSpec":
        given = {name: value for name, value in given.items() if value is not None}
        given |= {
            name: as_tuple(given[name])[0]
            for name in REGION_CONTROLS
            if len(as_tuple(given.get(name, ()))) == 1
        }
        stylos, styles, preset = _stylos_of(given), styles_of(given), given.get("preset", "standard")
        if not isinstance(gast := PRESETS.get(preset, preset), GastSettings):
            raise GsstError(f"Unknown preset {preset!r}. Use one of {', '.join(PRESETS)}.")
        if not stylos or stylos.refine:
            shared = {name: value for name, value in given.items() if name not in styles[0].controls}
            gast = replace(gast, **pick(GastSettings, shared))
            for style in styles:
                replace(gast, **style.controls)  # type: ignore[arg-type]  # It checks the values.
        capture = {
            CAPTURE_SETTINGS[name]: given[name] for name in CAPTURE_SETTINGS if name in given and not stylos
        }
        if isinstance(scene := given.get("scene"), str | Path) and "output" not in given:
            style_name = image.stem if isinstance(image := styles[0].image, Path) else "stylized"
            given["output"] = f"{split_name(Path(scene).resolve())[0]}_{style_name}.ply"
        if "palette" in given:
            given["palette"] = as_picture(given["palette"])
        return fill(
            StylizeSpec,
            given,
            styles=styles,
            gast=gast,
            stylos=stylos,
            preset=preset if isinstance(preset, str) else None,
            steps_follow_area="steps" not in given and isinstance(preset, str) and preset != "paper",
            capture=ReconstructSettings(**{"resolution": gast.photo_side, **capture}),
            destination=Destination.of(given),
        )

    def paths(self) -> list[Path]:
        """The files and folders that it names."""
        models = [self.vgg, self.depth_model, self.stylos and self.stylos.checkpoint]
        sources = [self.scene, self.palette, *models, None if self.cameras == "none" else self.cameras]
        of_styles = [part for style in self.styles for part in (style.image, style.depth, style.region)]
        named = [Path(each) for each in sources if isinstance(each, str | Path)]
        return named + [each for each in of_styles if isinstance(each, Path)]


def _stylos_of(given: Keywords) -> StylosSettings | None:
    """Also refuses whatever the chosen method would ignore."""
    if (method := given.get("method", "gast")) not in KEYWORDS:
        raise GsstError(f"Unknown method {method!r}. Use one of {', '.join(KEYWORDS)}.")
    for name in given:
        if name not in KEYWORDS[method] and (others := [each for each in KEYWORDS if name in KEYWORDS[each]]):
            raise GsstError(f"{flag(name)} needs --method {others[0]}.")
    refuse_unknown(given, KEYWORDS[method])
    if method == "gast":
        return None
    if "cameras" in given:
        raise GsstError("Stylos predicts its own cameras. Leave out --cameras, or use --method gast.")
    if set(as_tuple(given.get("region"))) - {None, "rest"} or isinstance(given.get("scene"), Splats):
        raise GsstError(
            "Stylos paints the whole scene, from photos. For a splat or --region, use --method gast."
        )
    settings, harmless = (
        fill(StylosSettings, given),
        {"preset": "standard", "view": False, "seed": given.get("seed")},
    )
    for name in () if settings.refine else set(_PAINTING) - set(names_of(StylosSettings)):
        if name in given and not (name in harmless and given[name] == harmless[name]):
            raise GsstError(f"{flag(name)} is for GAST. Leave it out, or add --refine.")
    return settings
