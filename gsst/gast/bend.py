"""Raising and sinking a surface as a whole, by the nodes of a lattice."""

import torch
from torch import Tensor
from torch.nn import functional

from gsst.gast.lattice import Lattice

_CELL = 0.01  # of a view's width
_DEPTH_BOOST = 8.0  # Colour's pull across the view is far stronger than shape's along it, and would drown it.


class Bend:
    """Each node moves along one line: the mean of the rays on which the loss has pulled it."""

    def __init__(self, means: Tensor, view_widths: Tensor) -> None:
        self._lattice = Lattice(means, _CELL * view_widths)
        self.facing = torch.zeros_like(self._lattice.positions)  # [nodes, 3], of any length
        self.step = self.facing.new_zeros(len(self.facing), 1)  # which an optimiser moves from 0

    def prepare(self, means: Tensor, mean_grads: Tensor, log_scale_grads: Tensor, eye: Tensor) -> None:
        """Gives `step` its gradient, from those of the Gaussians as seen from `eye`."""
        # Moving away and growing alike changes nothing but depth, so this is the pull of depth alone.
        receding = (mean_grads * (means - eye) + log_scale_grads).sum(dim=1, keepdim=True)
        whole, pull = self._lattice.gather(torch.cat([mean_grads, receding], dim=1)).split(3, dim=1)
        rays = self._lattice.positions - eye
        by_depth = rays * pull / rays.square().sum(dim=1, keepdim=True)
        self.facing.addcmul_(by_depth, pull.sign())
        self.step.zero_().grad = ((whole + _DEPTH_BOOST * by_depth) * self._lines()).sum(dim=1, keepdim=True)

    def moves(self) -> Tensor:
        """[N, 3] once the optimiser has taken its step."""
        return self._lattice.spread(self.step * self._lines())

    def _lines(self) -> Tensor:
        return functional.normalize(self.facing, dim=1, eps=1e-30)
