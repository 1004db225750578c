"""How much contrast a picture has at its finest scales, in brightness and in hue.

The network's input is halved, and a cosine is blind to contrast. So without this close-ups stay soft, and the
wide views, which hold the close-ups' strokes as well as their own, turn harsh.
"""

import torch
from torch import Tensor
from torch.nn import functional

_SCALES = 3
_LEAST_CONTRAST = 0.005  # a flat style has none


def grain(picture: Tensor, shares: Tensor) -> Tensor:
    """[regions, 3 * scales] logs of the mean difference of neighbours, from [H, W, 3] and [H, W, regions]."""
    red, green, blue = picture.unbind(dim=-1)
    yellow = (red + green) / 2
    planes, weights = (
        torch.stack([yellow.lerp(blue, 0.2), red - green, yellow - blue]),
        shares.permute(2, 0, 1),
    )
    means = []
    for scale in range(_SCALES):
        if scale:
            planes, weights = functional.avg_pool2d(planes, 2), functional.avg_pool2d(weights, 2)
        corner = planes[:, :-1, :-1]
        differences = (planes[:, 1:, :-1] - corner).abs() + (planes[:, :-1, 1:] - corner).abs()
        inside = (weights[:, 1:, :-1] * weights[:, :-1, 1:] * weights[:, :-1, :-1]).square().flatten(1)
        means.append(inside @ differences.flatten(1).T / inside.sum(dim=1, keepdim=True).clamp(min=1e-6))
    return (torch.cat(means, dim=1) + _LEAST_CONTRAST).log()


def grain_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """[regions]. Linear in a large error, since a plain wall in a close-up is far from any style."""
    return ((4 * (found - wanted).square() + 0.25).sqrt() - 0.5).mean(dim=1)
