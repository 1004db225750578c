"""The modalities of a picture, as the network sees them."""

from dataclasses import dataclass

from torch import Tensor

from gsst.gast.pictures import shrink
from gsst.gast.settings import GastSettings
from gsst.networks.vgg import Vgg16
from gsst.ops.edges import canny

Maps = list[Tensor]
"""Feature maps, each [positions, channels]."""

Features = dict[str, Maps]
"""By modality: color, the lit surface, depth and edge, in that order."""

CELL = 4
"""Pixels of the network's input across one position of its feature maps."""


@dataclass(frozen=True)
class Extractor:
    vgg: Vgg16
    settings: GastSettings

    def maps(self, picture: Tensor) -> Maps:
        return [layer.flatten(0, 1) for layer in self.vgg(picture)]

    def depth_features(self, depth: Tensor, factor: int) -> Features:
        """Those of the depth and edge modalities that are in use. Edges are found before shrinking."""
        features = {"depth": self.maps(shrink(depth, factor))} if self.settings.depth_features else {}
        if self.settings.edge_features:
            features["edge"] = self.maps(shrink(depth_edges(depth, self.settings.edge_threshold), factor))
        return features


def depth_edges(depth: Tensor, threshold: float) -> Tensor:
    return canny(depth.detach().clamp(0, 1), threshold / 8, threshold)


def stretch(depth: Tensor) -> Tensor:
    """To 0..1, with gradients through the least and the greatest value. A flat picture becomes 0."""
    low, high = depth.min(), depth.max()
    return (depth - low) / (high - low).clamp(min=1e-8)
