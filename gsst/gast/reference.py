"""The input as one shot sees it: what the painted view is held to."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from gsst.gast.features import Maps
from gsst.gast.pictures import blur, shrink


@dataclass(frozen=True)
class Reference:
    color: Tensor  # [H, W, 3]
    depth: Tensor  # [H, W] blended inverse depth
    alpha: Tensor  # [H, W]
    shares: Tensor  # [H, W, regions]
    content: Maps
    cells: Tensor  # [regions, positions] weights of the feature rows; each region's sum to 1
    areas: Tensor  # [regions] shares of the painted area

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.color, self.depth, self.alpha, self.shares, *self.content, self.cells))

    def weights(self, factor: int) -> Tensor:
        """[regions, squares] like `cells`, for squares of `factor` pixels."""
        return unit(shrink(self.shares, factor).flatten(0, 1).T)

    def alpha_limits(self, radius: int) -> tuple[Tensor, Tensor]:
        """The least and the most alpha that paint may have, if outlines may move by about `radius` pixels."""
        alpha, nearby = self.alpha, blur(self.alpha, radius)
        spread = (4 * nearby).clamp(max=1)
        # An even haze is no outline, and may not thicken.
        may_grow = (nearby > alpha + 0.05) | (alpha > 0.5)
        return alpha.minimum((4 * nearby - 3).clamp(min=0)), alpha.maximum(spread * may_grow)


def unit(weights: Tensor) -> Tensor:
    """Scaled so that the last dimension sums to 1, unless it is all zero."""
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)
