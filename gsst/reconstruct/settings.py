"""Settings of reconstruction. Nothing here imports torch."""

from dataclasses import dataclass

from gsst.errors import GsstError
from gsst.settings import check_settings, setting

FEWEST_PHOTOS = 3

CAPTURE_SETTINGS = {
    "frames": "frames",
    "masks": "masks",
    "reconstruct_steps": "steps",
    "reconstruct_resolution": "resolution",
    "reconstruct_gaussians": "gaussians",
}
"""The settings of `gsst-stylize` for a scene that is a capture, and the field that each fills."""


@dataclass(frozen=True)
class ReconstructSettings:
    steps: int | None = setting(None, "Optimisation steps: by default 3,000, or 30 a photo if that is more.")
    resolution: int = setting(1008, "Long side of the photos in pixels. None is enlarged.", 32, 16384)
    gaussians: int | None = setting(
        None, "The most Gaussians. By default it grows with the photos' size and number.", 100, 50_000_000
    )
    sh_degree: int = setting(3, "Degree of the harmonics: 0 makes colour the same from every side.", 0, 3)
    holdout: int = setting(
        0, "Keep every Nth photo out, and report PSNR and SSIM on those. 0 keeps none out."
    )
    masks: bool = setting(True, "Ignore what is black in the capture's masks, if it has any.")
    frames: int = setting(60, "The most frames to take from a video.", FEWEST_PHOTOS, 10_000)
    cache_megabytes: int = setting(1024, "Memory for decoded photos. The rest are read again when needed.")
    seed: int = setting(0, "Seed of the order of the photos.", 0, 2**63 - 1)

    def __post_init__(self) -> None:
        check_settings(self)
        if self.holdout == 1:
            raise GsstError("holdout 1 would keep every photo out. Use 8, or 0 for none.")
