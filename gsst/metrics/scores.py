"""What an evaluation finds."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

PROTOCOL_VERSION = 2
"""Raised whenever a score is added or redefined, so that old records are not compared with new ones."""

Better = Literal["higher", "lower", "neither"]


def _score(label: str, better: Better = "lower") -> Any:
    return field(default=None, metadata={"label": label, "better": better})


@dataclass(frozen=True)
class Scores:
    """Means over the views. None where no view had enough pixels to say, or the score was turned off."""

    subject: float | None = _score("Subject kept", "higher")
    sifid: float | None = _score("SIFID")
    patch_distance: float | None = _score("Patch distance")
    close_subject: float | None = _score("Close-up subject kept", "higher")
    close_sifid: float | None = _score("Close-up SIFID")
    close_patch_distance: float | None = _score("Close-up patch distance")
    shape_distance: float | None = _score("Shape distance")
    speckle: float | None = _score("Speckle / contrast")
    contrast: float | None = _score("Contrast", "neither")
    short_rmse: float | None = _score("Short-range RMSE")
    short_relative_rmse: float | None = _score("Short-range RMSE / contrast")
    short_lpips: float | None = _score("Short-range LPIPS")
    short_overlap: float | None = _score("Short-range overlap", "higher")
    long_rmse: float | None = _score("Long-range RMSE")
    long_relative_rmse: float | None = _score("Long-range RMSE / contrast")
    long_lpips: float | None = _score("Long-range LPIPS")
    long_overlap: float | None = _score("Long-range overlap", "higher")
    content: float | None = _score("Content kept", "higher")
    layout: float | None = _score("Layout kept", "higher")
    depth_change: float | None = _score("Depth change", "neither")
    center_shift: float | None = _score("Centre shift", "neither")
    holes: float | None = _score("Holes")
    floaters: float | None = _score("Floaters")


@dataclass(frozen=True)
class SequenceScores:
    """Means over frames or pairs of them. None with too few frames, or without the network."""

    short_rmse: float | None = _score("Short-range RMSE")
    short_lpips: float | None = _score("Short-range LPIPS")
    long_rmse: float | None = _score("Long-range RMSE")
    long_lpips: float | None = _score("Long-range LPIPS")
    artscore: float | None = _score("ArtScore", "higher")
    sifid: float | None = _score("SIFID")


@dataclass(frozen=True)
class ReconstructionScores:
    """Means over renders, each against the photo from its camera."""

    psnr: float | None = _score("PSNR", "higher")
    ssim: float | None = _score("SSIM", "higher")
    lpips: float | None = _score("LPIPS")


BETTER: dict[str, Better] = {
    entry.name: entry.metadata["better"]
    for kind in (Scores, SequenceScores, ReconstructionScores)
    for entry in fields(kind)
}
"""Which way is better, by a score's name in records and tables."""
