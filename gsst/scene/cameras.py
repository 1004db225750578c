"""Pinhole cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Cameras:
    """Views of a scene. Each may have its own size."""

    viewmats: Tensor  # [C, 4, 4] float32, world to camera; x right, y down, z forward
    Ks: Tensor  # [C, 3, 3] float32, in pixels; pixel (0, 0) has its centre at (0.5, 0.5)
    sizes: tuple[tuple[int, int], ...]  # (width, height) of each view
    names: tuple[str, ...] = ()  # one for each view, or none

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, views: int | slice | Sequence[int]) -> "Cameras":
        """The chosen views. One index gives a batch of one."""
        if isinstance(views, slice):
            views = range(len(self))[views]
        chosen = [views] if isinstance(views, int) else list(views)
        names = tuple(self.names[view] for view in chosen) if self.names else ()
        # A slice, unlike a list of indices, sends nothing to the device.
        rows = slice(chosen[0], chosen[0] + 1 or None) if len(chosen) == 1 else chosen
        return Cameras(self.viewmats[rows], self.Ks[rows], tuple(self.sizes[view] for view in chosen), names)

    @property
    def centers(self) -> Tensor:
        """[C, 3] positions in the world."""
        return torch.linalg.inv_ex(self.viewmats).inverse[:, :3, 3]  # `inv` would wait for a GPU

    def to(self, device: torch.device | str) -> "Cameras":
        return replace(self, viewmats=self.viewmats.to(device), Ks=self.Ks.to(device))

    def with_sizes(self, sizes: Sequence[tuple[int, int]]) -> "Cameras":
        """The same views with other pixel counts."""
        factors = [
            (new[0] / old[0], new[1] / old[1], 1.0) for new, old in zip(sizes, self.sizes, strict=True)
        ]
        return replace(self, Ks=self.Ks * self.Ks.new_tensor(factors).view(-1, 3, 1), sizes=tuple(sizes))

    def resized(self, long_side: int) -> "Cameras":
        """The same views, each with `long_side` pixels on its longer side."""

        def fit(width: int, height: int) -> tuple[int, int]:
            factor = long_side / max(width, height)
            return max(1, round(width * factor)), max(1, round(height * factor))

        return self.with_sizes([fit(*size) for size in self.sizes])

    @staticmethod
    def concatenate(parts: Sequence["Cameras"]) -> "Cameras":
        """The views of all, without their names."""
        viewmats, Ks = torch.cat([part.viewmats for part in parts]), torch.cat([part.Ks for part in parts])
        return Cameras(viewmats, Ks, tuple(size for part in parts for size in part.sizes))
