"""The finest texture of a picture, which the network cannot see because its input is halved."""

import math
from functools import cache

import torch
from torch import Tensor

from gsst.gast.knobs import K

BLOCK = 4


def grain(picture: Tensor) -> Tensor:
    """[blocks, 21] for each square of pixels: its colour, and how strong each of its cosine waves is."""
    height, width = picture.shape[0] // BLOCK, picture.shape[1] // BLOCK
    blocks = picture[: height * BLOCK, : width * BLOCK].reshape(height, BLOCK, width, BLOCK * 3)
    waves = blocks.transpose(1, 2).reshape(height * width, -1) @ _waves(picture.device)
    return torch.cat([waves[:, :3], K("gain", 1.5) * (waves[:, 3:].square() + 1e-4).sqrt()], dim=1)


@cache
def _waves(device: torch.device) -> Tensor:
    """[pixels * 3, waves]: the mean of each channel, every wave of brightness, and the longest of hue."""
    with torch.inference_mode(False):  # It outlives the caller's mode.
        places = torch.arange(BLOCK)
        line = torch.nn.functional.normalize(
            (math.pi / BLOCK * (places[:, None] + 0.5) * places).cos(), dim=0
        )
        square = torch.kron(line, line)
        hues = torch.tensor([[1.0, 1.0], [-1.0, 1.0], [0.0, -2.0]]) / torch.tensor([2.0, 4.0])
        parts = [
            (square[:, :1] / BLOCK, torch.eye(3)),
            (square[:, 1:], torch.ones(3, 1) / 3),
            (square[:, [1, BLOCK]], hues),
        ]
        return torch.cat([torch.kron(wave.contiguous(), color) for wave, color in parts], dim=1).to(device)
