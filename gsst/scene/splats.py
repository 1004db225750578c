"""A scene of 3D Gaussians."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt

import numpy as np
import torch
from torch import Tensor

from gsst.scene.world import World

SH_DC = 0.28209479177387814
"""The constant harmonic: a Gaussian's base colour is 0.5 + SH_DC * sh[:, 0]."""


@dataclass(frozen=True, eq=False)
class Splats:
    """Raw parameters, as a standard PLY stores them: float32 tensors on one device."""

    means: Tensor  # [N, 3]
    quats: Tensor  # [N, 4] wxyz, of any length
    log_scales: Tensor  # [N, 3]
    opacity_logits: Tensor  # [N]
    sh: Tensor  # [N, K, 3] with K = (degree + 1)^2
    antialiased: bool = False
    # These two only travel from the file that was read to the one that is written.
    world: World = field(default=World(), compare=False)
    extras: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False)  # other PLY columns, [N]

    def __len__(self) -> int:
        return self.means.shape[0]

    def __getitem__(self, rows: Tensor | slice) -> "Splats":
        chosen = self.map(lambda tensor: tensor[rows])
        if not self.extras:
            return chosen
        on_host = rows.numpy(force=True) if isinstance(rows, Tensor) else rows
        return replace(chosen, extras={name: column[on_host] for name, column in self.extras.items()})

    @property
    def device(self) -> torch.device:
        return self.means.device

    @property
    def sh_degree(self) -> int:
        return isqrt(self.sh.shape[1]) - 1

    @property
    def base_colors(self) -> Tensor:
        """[N, 3] colours without their view-dependent part; they may leave 0..1."""
        return 0.5 + SH_DC * self.sh[:, 0]

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Splats":
        """`change` must keep the rows as they are. Choose rows by indexing, which `extras` follow."""
        return self.with_tensors({name: change(tensor) for name, tensor in self.tensors().items()})

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> "Splats":
        """The named tensors replaced, and all else as it is."""
        return Splats(
            **self.tensors() | dict(tensors),
            antialiased=self.antialiased,
            world=self.world,
            extras=self.extras,
        )

    def to(self, device: torch.device | str) -> "Splats":
        return self.map(lambda tensor: tensor.to(device))

    @staticmethod
    def concatenate(parts: Sequence["Splats"]) -> "Splats":
        """Joins scenes of one degree, in the first one's world. A missing extra column is filled with 0."""
        joined = {name: torch.cat([getattr(part, name) for part in parts]) for name in parts[0].tensors()}
        types = {name: column.dtype for part in parts for name, column in part.extras.items()}
        extras = {
            name: np.concatenate([part.extras.get(name, np.zeros(len(part), kind)) for part in parts])
            for name, kind in types.items()
        }
        return Splats(**joined, antialiased=parts[0].antialiased, world=parts[0].world, extras=extras)
