"""A style that is drawn here, so that its depth is exact: glazed balls, packed on a floor."""

import torch

from gsst.gast.styles import Style

_GLAZES = ((0.05, 0.35, 0.5), (0.1, 0.6, 0.6), (0.95, 0.9, 0.75), (0.95, 0.6, 0.15), (0.8, 0.2, 0.15))


def pebbles(side: int = 512) -> Style:
    generator = torch.Generator().manual_seed(0)
    places = torch.cartesian_prod(*[torch.arange(side) / side] * 2).view(side, side, 2)
    height, normal = torch.zeros(side, side), torch.zeros(side, side, 3)
    glaze, balls = torch.full((side, side, 3), 0.04), torch.zeros(0, 3)
    for radius in torch.logspace(
        -1.4, -2.1, 12_000
    ).tolist():  # the large ones first, and the rest in the gaps
        center = torch.rand(2, generator=generator)
        if ((balls[:, :2] - center).norm(dim=1) < 0.93 * (balls[:, 2] + radius)).any():
            continue
        balls = torch.cat([balls, torch.tensor([[*center, radius]])])
        offsets = (places - center) / radius
        rise = (1 - offsets.square().sum(dim=-1)).clamp(min=0).sqrt()
        shown = (rise > 0) & (radius * (1 + rise) > height)
        height[shown] = radius * (1 + rise[shown])
        normal[shown] = torch.cat([offsets, rise[..., None]], dim=-1)[shown]
        glaze[shown] = torch.tensor(_GLAZES[int(torch.randint(len(_GLAZES), (), generator=generator))])
    light = (normal @ torch.tensor([-0.5, -0.4, 0.77])).clamp(min=0)[..., None]
    return Style((glaze * (0.2 + 0.85 * light) + 0.6 * light**40).clamp(0, 1), height)
