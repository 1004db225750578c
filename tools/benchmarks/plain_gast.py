"""The paper's step in eager float32 PyTorch, doing the work that its released code does.

That is two renders, Canny on the host, seven VGG passes with a backward pass through four, weight gradients,
a stored distance matrix, six gathered feature maps, and unfused Adam. It computes the same loss as
`--preset paper` on a scene that fills the view, so it also serves the tests as an independent model.
"""

from collections.abc import Callable

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional

from gsst.networks.vgg_weights import (
    DEFAULT_MODEL,
    IMAGENET_MEAN,
    IMAGENET_STD,
    STYLE_LAYERS,
    layers_through,
    load_convolutions,
)
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import Splats

Renderer = Callable[[Splats, Cameras], tuple[Tensor, Tensor]]
"""Gives colour [3, H, W] and blended inverse depth [H, W]."""


def with_gsst(splats: Splats, camera: Cameras) -> tuple[Tensor, Tensor]:
    image = render(splats, camera, inverse_depth=True, near=0.2)
    return image.color[0].permute(2, 0, 1), image.depth[0]


def with_gsplat(splats: Splats, camera: Cameras) -> tuple[Tensor, Tensor]:
    from gsplat import rasterization, spherical_harmonics

    colors = spherical_harmonics(splats.sh_degree, splats.means - camera.centers, splats.sh) + 0.5
    depths = splats.means @ camera.viewmats[0, 2, :3] + camera.viewmats[0, 2, 3]
    channels = torch.cat([colors.clamp(min=0), 1 / depths.clamp(min=0.2)[:, None]], dim=1)
    activated = (splats.log_scales.exp(), splats.opacity_logits.sigmoid())
    view = (camera.viewmats, camera.Ks, *camera.sizes[0])
    image = rasterization(splats.means, splats.quats, *activated, channels, *view, near_plane=0.2)[0][0]
    return image[..., :3].permute(2, 0, 1), image[..., 3]


class PlainVgg(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = layers_through(STYLE_LAYERS)
        self.convolutions = nn.ModuleList(nn.Conv2d(x.inputs, x.outputs, 3, padding=1) for x in self.layers)
        for module, loaded in zip(
            self.convolutions, load_convolutions(DEFAULT_MODEL, STYLE_LAYERS), strict=True
        ):
            module.load_state_dict(loaded._asdict())

    def forward(self, image: Tensor) -> Tensor:
        """[3, H, W] -> [768, positions]."""
        mean, deviation = (image.new_tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
        x, maps = ((image - mean) / deviation)[None], []
        for layer, convolution in zip(self.layers, self.convolutions, strict=True):
            x = functional.relu(convolution(x), inplace=True)
            if layer.name in STYLE_LAYERS:
                maps.append(x[0].flatten(1))
            elif layer.pooled:
                x = functional.max_pool2d(x, 2)
        return torch.cat(maps)


class PlainGast:
    """`anchor` is the colour-matched scene, at a median depth of 30. The style is used at its own size."""

    def __init__(
        self,
        anchor: Splats,
        cameras: Cameras,
        style: Tensor,
        style_depth: Tensor,
        renderer: Renderer = with_gsst,
    ) -> None:
        self.anchor, self.cameras, self.renderer = anchor, cameras, renderer
        self.splats = splats = anchor.map(lambda tensor: tensor.clone().requires_grad_())
        self.vgg = PlainVgg().to(anchor.device)
        style_depth = _normalize(style_depth)
        self.style = [style.permute(2, 0, 1), _as_color(style_depth), _as_color(_edges(style_depth))]
        with torch.no_grad():
            views = (renderer(anchor, cameras[view])[0] for view in range(len(cameras)))
            self.content = [self.vgg(_halve(color.clamp(0, 1))) for color in views]

        extent = 1.1 * float((cameras.centers - cameras.centers.mean(0)).norm(dim=1).max())
        shapes = [splats.means, splats.log_scales, splats.quats, splats.opacity_logits]
        groups = [
            {"params": [x], "lr": rate}
            for x, rate in zip(shapes, (1e-4 * extent, 5e-3, 1e-3, 0.05), strict=True)
        ]
        self.color_adam = torch.optim.Adam([splats.sh], lr=0.01, eps=1e-15)
        self.geometry_adam = torch.optim.Adam(groups, eps=1e-15)

    def loss(self, view: int, geometry: bool) -> Tensor:
        color, depth = self.renderer(self.splats, self.cameras[view])
        with torch.no_grad():
            anchor_depth = self.renderer(self.anchor, self.cameras[view])[1]
        color, shown = color.clamp(0, 1), _normalize(depth)
        features = [self.vgg(_halve(image)) for image in (color, _as_color(shown), _as_color(_edges(shown)))]
        with torch.no_grad():
            keys = [self.vgg(image) for image in self.style]
            distances = 1 - _unit(torch.cat(features)).T @ _unit(torch.cat(keys))
            nearest, farthest = distances.argmin(dim=1), distances.argmax(dim=1)

        loss = 0.001 * functional.mse_loss(self.vgg(_halve(color)), self.content[view])
        for rows, key in zip(features, keys, strict=True):
            positive, negative = (
                (_unit(rows) * _unit(key[:, index])).sum(0) for index in (nearest, farthest)
            )
            loss = loss + 2 * (2 - positive + negative).mean()
        return loss + regularizers(color, depth - anchor_depth, self.splats, self.anchor, geometry)

    def step(self, view: int, geometry: bool) -> None:
        self.loss(view, geometry).backward()
        adam = self.geometry_adam if geometry else self.color_adam
        adam.step()
        adam.zero_grad()


def regularizers(
    color: Tensor, depth_change: Tensor, splats: Splats, anchor: Splats, geometry: bool
) -> Tensor:
    loss = 0.02 * (color.diff(dim=1).square().mean() + color.diff(dim=2).square().mean()) / 2
    if geometry:
        loss = loss + 10 * depth_change.abs().mean()
        for name in ("opacity_logits", "log_scales", "quats"):
            loss = loss + (getattr(splats, name) - getattr(anchor, name)).norm()
    return loss


def _normalize(depth: Tensor) -> Tensor:
    return (depth - depth.min()) / (depth.max() - depth.min())


def _edges(depth: Tensor) -> Tensor:
    edges = cv2.Canny((255 * depth.detach()).byte().cpu().numpy(), 25 / 4, 200 / 4)
    return torch.from_numpy(edges).to(depth) / 255


def _as_color(grey: Tensor) -> Tensor:
    return grey.repeat(3, 1, 1)


def _halve(image: Tensor) -> Tensor:
    return functional.interpolate(image[None], scale_factor=0.5, mode="bilinear", align_corners=False)[0]


def _unit(features: Tensor) -> Tensor:
    return features / (features.norm(dim=0) + 1e-8)
