"""A lattice through the scene, which bends a surface as a whole.

A Gaussian that moves alone only uncovers the one behind it, so free positions give fur and not shape.
"""

import torch
from torch import Tensor
from torch.nn import functional

_BITS = 19  # of each coordinate in a node's key; nodes that far apart may share one


class Lattice:
    """Each point lies in a tetrahedron of four nodes, whose side is the power of two nearest its `cell`."""

    def __init__(self, points: Tensor, cells: Tensor) -> None:
        octaves = cells.log2().round()
        places = points / octaves.exp2()[:, None]
        fractions, axes = places.frac().remainder(1).sort(dim=1, descending=True, stable=True)
        # From the cube's low corner to its high one, along the axes in the order of the fractions.
        low = (places.floor().long() + (1 << _BITS - 1)).remainder(1 << _BITS) << (
            _BITS * torch.arange(3, device=points.device)
        )
        path = functional.pad(1 << (_BITS * axes), (1, 0)).cumsum(dim=1)
        keys = (low.sum(dim=1) + (octaves.long() << (3 * _BITS)))[:, None] + path
        ordered, order = keys.flatten().sort(stable=True)
        is_first = functional.pad(ordered.diff() != 0, (1, 0), value=True)
        weights = -functional.pad(functional.pad(fractions, (1, 0), value=1), (0, 1)).diff(dim=1)

        nodes = torch.empty_like(order).scatter_(0, order, is_first.cumsum(dim=0) - 1)
        self._nodes, self._weights = nodes.view(-1, 4).int(), weights
        self._points, self._starts = (order // 4).int(), is_first.nonzero()[:, 0].int()
        self._point_weights = weights.flatten()[order]
        self.positions = points[self._points[self._starts]]  # [nodes, 3], to within a cell

    def spread(self, values: Tensor) -> Tensor:
        """[points, C] interpolated from the nodes' values."""
        return functional.embedding_bag(self._nodes, values, mode="sum", per_sample_weights=self._weights)

    def gather(self, values: Tensor) -> Tensor:
        """[nodes, C] from the points' values: the transpose of `spread`."""
        return functional.embedding_bag(
            self._points, values, self._starts, mode="sum", per_sample_weights=self._point_weights
        )
