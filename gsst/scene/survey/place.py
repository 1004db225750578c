"""Streets, fields and floors of rooms: places too large for one set of views, taken part by part."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gsst.scene.paths import level_axes
from gsst.scene.sampling import farthest_rows, spread_indices
from gsst.scene.splats import Splats
from gsst.scene.survey.cloud import Cloud, sample_cloud
from gsst.scene.survey.plan import Lens, Plan, even_samples
from gsst.scene.survey.room import is_room, plan_room
from gsst.scene.survey.up import find_ground, principal_axes

MOST_PARTS = 64
_SIDE_IN_HEIGHTS = 2.5  # A view from above holds this much ground beside what stands on it.
_SIDE_IN_GAUSSIANS = 600  # From nearer, a view would show the Gaussians themselves.
_LEAST_LENGTH = 3.0  # in sides of a part
_SURROUNDINGS = 1.5  # in sides of a part: what may hide it or stand in a camera's way
_PART_POINTS = 1500
_LENS = Lens(0.56)
_REGULAR_VIEWS, _SPARE_VIEWS = 6, 20


@dataclass(frozen=True)
class Place:
    """In the units of the whole scene's cloud."""

    centers: Tensor  # [parts, 3], each beside the one before where it can be
    side: float  # of a part
    axes: Tensor  # [3, 3] of the whole, thinnest first
    extent: Tensor  # [3] along them, in sides of a part
    gaussians_long: float

    @property
    def is_long(self) -> bool:
        return bool(self.extent[2] > 4 * self.extent[1])


def find_place(cloud: Cloud, *, insist: bool = False) -> Place | None:
    """None, unless `insist`, if the fine Gaussians do not stretch over several parts."""
    fine = cloud.log_sizes < cloud.log_sizes.median() + math.log(4)
    points, log_sizes = cloud.points[fine], cloud.log_sizes[fine]
    side = _natural_sides(points, log_sizes).quantile(0.6).clamp(min=log_sizes.median().exp() * 20).item()
    axes, extent = _box(points)
    if not insist and extent[2] < _LEAST_LENGTH * side:
        return None
    while len(centers := _part_centers(points, side)) > MOST_PARTS:
        side *= 1.15
    return Place(
        _chained(centers, axes[2]), side, axes, extent / side, (extent[2] / log_sizes.median().exp()).item()
    )


def is_spread_out(place: Place, samples: list[Cloud], up: Tensor) -> bool:
    """As against a tower, or a long object that is better seen whole."""
    if (
        (place.axes[2] @ up).abs() > 0.7
        or len(place.centers) < 3
        or place.gaussians_long < _SIDE_IN_GAUSSIANS / 2
    ):
        return False
    on_ground = 2 * sum(find_ground(cloud, up).exists for cloud in samples) >= len(samples)
    is_vast = (
        place.gaussians_long > 2 * _LEAST_LENGTH * _SIDE_IN_GAUSSIANS and place.extent[2] > 2 * _LEAST_LENGTH
    )
    return on_ground or bool(is_vast or place.extent[1] > 2)


def part_clouds(splats: Splats, cloud: Cloud, place: Place, most: int = MOST_PARTS) -> Iterator[Cloud]:
    """A cloud of each part in its surroundings, or of an even choice of `most` parts."""
    means = (splats.means.detach() - cloud.origin.to(splats.means)) / cloud.unit
    centers = place.centers.to(means)
    owners = torch.cat([torch.cdist(some, centers).argmin(1) for some in means.split(1 << 16)])
    for part in spread_indices(len(centers), most):
        distances = (means - centers[part]).norm(dim=1) / place.side
        rows = ((distances < _SURROUNDINGS) | (owners == part)).nonzero()[:, 0]
        yield sample_cloud(splats[rows], ((owners == part) & (distances < _SURROUNDINGS))[rows], _PART_POINTS)


def plan_part(cloud: Cloud, up: Tensor, side: float, part: int, count: int) -> Plan:
    """From within if the part is walled in, or else from round and above it. `side` is in its own units."""
    regular = max(count, _REGULAR_VIEWS)
    if is_room(cloud, up):
        return plan_room(cloud, up, count, 2 * _SPARE_VIEWS)
    # Each part goes on with the pattern where the last left off, so neighbours are seen from other sides.
    turn, rise, spot = even_samples((part + 1) * (regular + _SPARE_VIEWS), 3)[:, -regular - _SPARE_VIEWS :]
    turn[:regular] = turn[0] + torch.arange(regular) / regular
    turn, elevations = 2 * math.pi * turn, (20 + 30 * rise).deg2rad()
    level = torch.stack([turn.cos(), turn.sin()], 1) @ level_axes(up)
    outward = level * elevations.cos()[:, None] + up * elevations.sin()[:, None]
    targets = cloud.points[(spot * (len(cloud.points) - 1)).long()]
    targets[:regular] = cloud.points.mean(0)
    distances = side * torch.where(torch.arange(len(targets)) < regular, 0.9, 0.7)
    return Plan(targets + distances[:, None] * outward, targets, 0.3 * distances, regular, _LENS, up, 0.1)


def _box(points: Tensor) -> tuple[Tensor, Tensor]:
    """[3, 3] axes, thinnest first, and [3] the extent along them."""
    axes = principal_axes(points)
    low, high = (points @ axes.T).quantile(torch.tensor([0.01, 0.99]), dim=0)
    return axes, high - low


def _natural_sides(points: Tensor, log_sizes: Tensor) -> Tensor:
    """[P] the side that suits each point's part, found by halving what is far longer than it is thick."""
    axes, extent = _box(points)
    thickness, width = (_SIDE_IN_HEIGHTS * extent[:2]).tolist()
    # A narrow street is seen from between its walls, however coarse it is.
    side = max(thickness, min(width, _SIDE_IN_GAUSSIANS * log_sizes.median().exp().item()))
    along = points @ axes[2]
    first = along < along.mean()
    if extent[2] < 2 * side or min(first.sum(), (~first).sum()) < 30:
        return torch.full((len(points),), side)
    return torch.cat([_natural_sides(points[half], log_sizes[half]) for half in (first, ~first)])


def _part_centers(points: Tensor, side: float) -> Tensor:
    """[parts, 3] about `side` apart. A few stray points get no part of their own."""
    centers = points[farthest_rows(points, 4 * MOST_PARTS, 0.8 * side)]
    for _ in range(8):
        owners = torch.cdist(points, centers).argmin(1)
        counts = owners.bincount(minlength=len(centers))
        centers = (torch.zeros_like(centers).index_add(0, owners, points) / counts[:, None])[
            counts >= 0.1 * counts[owners].median()
        ]
    return centers


def _chained(centers: Tensor, along: Tensor) -> Tensor:
    order, distances = [int((centers @ along).argmin())], torch.cdist(centers, centers)
    while len(order) < len(centers):
        distances[:, order[-1]] = math.inf
        order.append(int(distances[order[-1]].argmin()))
    return centers[order]
