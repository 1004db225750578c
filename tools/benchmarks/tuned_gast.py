"""The paper's step as a careful user of PyTorch would write it, with gsst's or gsplat's rasterizer.

The VGG is frozen, channels-last and bfloat16. The style's features are normalised once, and the anchor's
depth and features are kept. No pass is repeated, a gradient goes only where the stage needs one, and Adam is
fused. The loss is that of `PlainGast`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gsst.networks.vgg_weights import IMAGENET_MEAN, IMAGENET_STD, STYLE_LAYERS
from tools.benchmarks.plain_gast import PlainGast, _as_color, _edges, _halve, _normalize, regularizers


class TunedGast:
    """Takes over the scene and the network of `plain`."""

    def __init__(self, plain: PlainGast) -> None:
        self.plain, self.splats = plain, plain.splats
        self.vgg = plain.vgg.requires_grad_(False).bfloat16()
        self.vgg.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.no_grad():
            styles = [self.features(image) for image in plain.style]
            self.keys = functional.normalize(torch.cat(styles, 1), dim=1)
            self.units = [functional.normalize(rows, dim=1) for rows in styles]
            views = [plain.renderer(plain.anchor, plain.cameras[view]) for view in range(len(plain.cameras))]
            self.anchors = [(self.features(_halve(color.clamp(0, 1))), depth) for color, depth in views]
        self.color_adam, self.geometry_adam = (
            torch.optim.Adam(
                [{"params": each["params"], "lr": each["lr"]} for each in adam.param_groups],
                eps=1e-15,
                fused=True,
            )
            for adam in (plain.color_adam, plain.geometry_adam)
        )

    def features(self, image: Tensor) -> Tensor:
        """[3, H, W] -> [positions, 768]."""
        mean, deviation = (image.new_tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
        x, maps = ((image - mean) / deviation)[None].to(torch.bfloat16, memory_format=torch.channels_last), []
        for layer, convolution in zip(self.vgg.layers, self.vgg.convolutions, strict=True):
            x = functional.relu(convolution(x), inplace=True)
            if layer.name in STYLE_LAYERS:
                maps.append(x[0].permute(1, 2, 0).flatten(0, 1))
            elif layer.pooled:
                x = functional.max_pool2d(x, 2)
        return torch.cat(maps, 1)

    def loss(self, view: int, geometry: bool) -> Tensor:
        for name, tensor in self.splats.tensors().items():
            tensor.requires_grad_((name == "sh") != geometry)
        color, depth = self.plain.renderer(self.splats, self.plain.cameras[view])
        color, shown = color.clamp(0, 1), _normalize(depth if geometry else depth.detach())
        features = [
            self.features(image)
            for image in (
                _halve(color),
                *(_as_color(_halve(each[None])[0]) for each in (shown, _edges(shown))),
            )
        ]
        with torch.no_grad():  # A query's length changes no choice, so only the keys are normalised.
            cosines = torch.cat(features, 1) @ self.keys.T
            nearest, farthest = cosines.max(1).indices, cosines.min(1).indices

        content, anchor_depth = self.anchors[view]
        loss = 0.001 * functional.mse_loss(features[0], content).float()
        for rows, units in zip(features, self.units, strict=True):
            gaps = (rows * (units[farthest] - units[nearest])).sum(1).float()
            loss = loss + 2 * (2 + gaps / (rows.norm(dim=1).float() + 1e-8)).mean()
        return loss + regularizers(color, depth - anchor_depth, self.splats, self.plain.anchor, geometry)

    def step(self, view: int, geometry: bool) -> None:
        self.loss(view, geometry).backward()
        adam = self.geometry_adam if geometry else self.color_adam
        adam.step()
        adam.zero_grad()
