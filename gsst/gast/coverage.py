"""How much of a scene a run has painted."""

import logging

import torch
from torch import Tensor

from gsst.gast.anchor import Anchor
from gsst.gast.canvas import Canvas
from gsst.gast.sightings import PROBE_SIDE, Sightings
from gsst.scene.visibility import SEEN_WEIGHT

_PATCHES = 32  # across a view
_PATCH_SEEN = 0.05  # of the pixels that a patch fills when seen squarely, from the usual distance
_LOW_SHARE = 0.5


def coverage_facts(sightings: Sightings, whole: Anchor, canvas: Canvas) -> dict[str, float]:
    """For the run record. `whole` is the scene before splitting."""
    start, now = canvas.anchor.splats, canvas.splats()
    changed = (now.sh != start.sh).flatten(1).any(dim=1) | (now.means != start.means).any(dim=1)
    wanted, reached = (
        canvas.anchor.parents[rows].bincount(minlength=len(whole.splats)) > 0
        for rows in (canvas.painted, changed)
    )
    share = _share_painted(sightings, whole.splats.means, wanted, reached)
    return {"gaussians_painted": int(changed.sum()), "share_painted": round(share, 3)}


def warn_of_bare_parts(share_painted: float) -> None:
    if share_painted < _LOW_SHARE:
        logging.getLogger("gsst").warning(
            f"Only {share_painted:.0%} of the scene was painted; the rest has just its new colours. "
            "Raise --steps or --views, or cover it with other --cameras (none has them chosen)."
        )


def _share_painted(sightings: Sightings, means: Tensor, wanted: Tensor, changed: Tensor) -> float:
    """Of the `wanted` Gaussians, those in a patch that the steps `changed` and saw from near enough.

    It goes by patches, since even on a painted surface many Gaussians are too small or buried to be seen.
    """
    if not wanted.any():
        return 0.0
    shown = (sightings.trained * changed)[wanted]
    cells = (means[wanted] * _PATCHES / sightings.widths[wanted].median()).floor().clamp(-5e5, 5e5).long()
    patches = (cells * cells.new_tensor([1 << 40, 1 << 20, 1])).sum(dim=1).unique(return_inverse=True)[1]
    filled = torch.zeros_like(shown).index_add_(0, patches, shown)[patches]
    is_painted = (filled > _PATCH_SEEN * (PROBE_SIDE / _PATCHES) ** 2) | (shown > SEEN_WEIGHT)
    return is_painted.float().mean().item()
