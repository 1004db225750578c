"""Small scenes and styles for the tests of GAST."""

from dataclasses import replace

import torch
from torch.nn import functional

from gsst.gast.settings import PRESETS
from gsst.gast.styles import Style
from gsst.gast.stylizer import Stylizer
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats

GEOMETRY = ("means", "quats", "log_scales", "opacity_logits")


def wall(half_width=1.0, side=36, sh_degree=0):
    """A rippled, patterned sheet around the origin. At half width 1 it leaves a border in every view."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(side * side, *shape, generator=generator)

    x, y = torch.cartesian_prod(*[torch.linspace(-half_width, half_width, side)] * 2).T
    sh = 0.2 * normal((sh_degree + 1) ** 2, 3)
    sh[:, 0] += torch.stack([(3 * x).sin(), (4 * y).cos(), (2 * x + 3 * y).sin()], dim=1) * 0.7
    return Splats(
        means=torch.stack([x, y, 0.2 * (3 * x).sin() * (2 * y).cos()], dim=1) + 0.005 * normal(3),
        quats=3 * normal(4),
        log_scales=torch.tensor(1.6 * half_width / side).log() + 0.15 * normal(3),
        opacity_logits=3 + 0.3 * normal(),
        sh=sh,
    )


def cameras(count=3, size=(64, 48)):
    """In a row at z = -4, looking along z."""
    viewmats = torch.eye(4).repeat(count, 1, 1)
    viewmats[:, 0, 3] = torch.linspace(-0.4, 0.4, count) if count > 1 else 0
    viewmats[:, 2, 3] = 4
    width, height = size
    K = torch.tensor([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
    return Cameras(viewmats, K.repeat(count, 1, 1), (size,) * count)


def painting(color=(0.8, 0.3, 0.2), seed=0, size=(48, 64)):
    """Blobs around one colour."""
    noise = torch.randn(1, 3, 8, 10, generator=torch.Generator().manual_seed(seed))
    blobs = functional.interpolate(noise + noise[:, :1], size, mode="bicubic")[0].permute(1, 2, 0)
    return (torch.tensor(color) + 0.08 * blobs).clamp(0, 1)


def stylizer(
    splats=None, views=None, styles=None, preset="standard", palette=None, vgg=None, terms=None, **changes
):
    small = {"resolution": 64, "steps": 4, "color_steps": 2, "geometry_steps": 2, "style_height": 0}
    return Stylizer(
        wall() if splats is None else splats,
        cameras() if views is None else views,
        [Style(painting())] if styles is None else styles,
        replace(PRESETS[preset], **small | changes),
        palette=palette,
        vgg=vgg,
        terms=terms,
    )


def changed(before, after):
    """The names of the tensors that differ in any bit."""
    return {
        name
        for name, tensor in before.tensors().items()
        if not torch.equal(tensor.view(torch.int32), getattr(after, name).view(torch.int32))
    }
