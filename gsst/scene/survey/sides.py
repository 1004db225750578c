"""Which sides of a subject were captured."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gsst.scene.paths import level_axes, look_at
from gsst.scene.survey.cloud import Cloud

_BEARINGS = 12
_SIDE = 40  # of a probe
_FAR = 20  # in the subject's radii: so far that opposite views show the same outline
_HOLLOW = 0.35  # of the outline
_SHELL_ARC = math.radians(130)
_BARE = 0.4  # of the horizon that the best side has behind it


def captured_arc(cloud: Cloud, points: Tensor, up: Tensor, *, in_landscape: bool) -> tuple[float, float]:
    """The middle and the width of the bearings from which `points` were seen, in radians on `level_axes`."""
    bearings = 2 * math.pi * torch.arange(_BEARINGS) / _BEARINGS
    compass = torch.stack([bearings.cos(), bearings.sin()], 1)
    outward = compass @ level_axes(up)

    def opposite_to(weights: Tensor) -> float:
        x, y = (-weights @ compass).tolist()
        return math.atan2(y, x)

    hollow = _hollow_shares(cloud, points, outward, up)
    if hollow.max() > _HOLLOW:
        return opposite_to((hollow - hollow.max() / 2).clamp(min=0)), _SHELL_ARC
    if in_landscape:
        # Nobody photographs what is behind them, so a view from the far side has no background.
        horizon = _horizon_shares(cloud, points, outward, up)
        bare = (horizon < _BARE * horizon.max()).float()
        if horizon.max() > 0.6 and bare.sum() >= 2 and (bare @ compass).norm() > 0.5 * bare.sum():
            return opposite_to(bare), 2 * math.pi * (1 - (bare.sum().item() + 1) / _BEARINGS)
    return 0.0, 2 * math.pi


def _hollow_shares(cloud: Cloud, points: Tensor, outward: Tensor, up: Tensor) -> Tensor:
    """[B] the share of the outline in which a view looks into an open shell, at the back of its far wall."""
    low, high = points.aminmax(dim=0)
    center, radius = (low + high) / 2, (points - (low + high) / 2).norm(dim=1).max().clamp(min=1e-3)
    own = ((cloud.proxy.means - center).abs() <= 0.55 * (high - low)).all(1)
    cameras = look_at(center + _FAR * radius * outward, center, up, _FAR * _SIDE / 2, (_SIDE, _SIDE))
    depth = replace(cloud, proxy=cloud.proxy[own]).probe(cameras)[0] / radius * _SIDE / 2  # in pixels
    thickness = _FAR * _SIDE - depth - depth.roll(_BEARINGS // 2, 0).flip(2)

    solid = thickness.isfinite()
    widths = solid.sum(2)
    across = ((solid.cumsum(2) - 0.5) / widths[..., None].clamp(min=1) - 0.5).abs()
    middle, rims = solid & (across < 0.2), solid & (across > 0.35)

    def row_mean(values: Tensor, chosen: Tensor) -> Tensor:
        return torch.where(chosen, values, 0).sum(2) / chosen.sum(2)

    is_thin = row_mean(thickness, middle) < 0.2 * widths
    is_concave = row_mean(depth, middle) - row_mean(depth, rims) > 0.08 * widths
    return (widths * (is_thin & is_concave)).sum(1) / widths.sum(1).clamp(min=1)


def _horizon_shares(cloud: Cloud, points: Tensor, outward: Tensor, up: Tensor) -> Tensor:
    """[B] how much of the land beyond the subject is there, for a view from each side."""
    center = points.mean(0)
    reach = (points - center).norm(dim=1).max()
    eyes = center - reach * outward + 0.5 * reach * up
    cameras = look_at(eyes, eyes - outward - 0.1 * up, up, 2 * _SIDE, (_SIDE, _SIDE // 2))
    return cloud.probe(cameras)[1].mean((1, 2))
