"""DINOv2, whose patch tokens say what a part of a picture shows more than how it is painted."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from gsst.networks.pretrained import load_pretrained
from gsst.networks.vgg_weights import IMAGENET_MEAN, IMAGENET_STD
from gsst.profiling import profiled

DEFAULT_MODEL = "facebook/dinov2-small"


class Dino:
    """`model` is a hub name or a folder."""

    def __init__(self, device: torch.device | str = "cpu", model: str | Path | None = None) -> None:
        network = load_pretrained(model or DEFAULT_MODEL, "Dinov2Model", "DINOv2", DEFAULT_MODEL)
        self._network = network.to(device)

    @torch.no_grad()
    @profiled("dino")
    def __call__(self, image: Tensor, patches: int) -> Tensor:
        """[h, w, C] tokens of an [H, W, 3] image in 0..1, resized to have `patches` on its long side."""
        grid = [max(1, round(patches * side / max(image.shape[:2]))) for side in image.shape[:2]]
        normalized = (image - image.new_tensor(IMAGENET_MEAN)) / image.new_tensor(IMAGENET_STD)
        pixels = functional.interpolate(
            normalized.permute(2, 0, 1)[None],
            [count * self._network.config.patch_size for count in grid],
            mode="bilinear",
            antialias=True,
        )
        tokens = self._network(pixel_values=pixels).last_hidden_state[0]
        return tokens[1:].unflatten(0, grid)  # The first is the class token.
