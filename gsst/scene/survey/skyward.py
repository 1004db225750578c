"""Views of whatever part of the sky the views of the subject miss."""

from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.cameras import Cameras
from gsst.scene.paths import look_at
from gsst.scene.sampling import sample_rows
from gsst.scene.visibility import depths_in_frame

_MOST_VIEWS = 4
_SPREAD = 1.0  # wide, since each of these views takes steps from the subject
_WORTH_A_VIEW = 0.04  # of the sky


def sky_views(sky: Tensor, cameras: Cameras, up: Tensor) -> Cameras:
    """Up to a few more cameras, from where the others stand, towards the unseen of the points [S, 3]."""
    points = sky[sample_rows(len(sky), 1024)].cpu()
    targets = points[sample_rows(len(points), 128)]
    eyes = cameras.centers
    # Each stands on its target's side of the subject, which is then behind it.
    eyes = eyes[(normalize(targets - eyes.mean(0), dim=1) @ (eyes - eyes.mean(0)).T).argmax(1)]
    candidates = look_at(eyes, targets, up, max(cameras.sizes[0]) / 2 / _SPREAD, cameras.sizes[0])
    held = depths_in_frame(points, candidates) > 0
    missed, chosen = ~(depths_in_frame(points, cameras) > 0).any(0), []
    for _ in range(_MOST_VIEWS):
        gain, view = (held & missed).float().mean(1).max(0)
        if gain < _WORTH_A_VIEW:
            break
        chosen.append(int(view))
        missed &= ~held[view]
    return candidates[chosen]
