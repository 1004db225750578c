"""The Stylos paper's protocol: the input cameras in order, and consistency between frames by optical flow.

Its oddities are kept, so that figures can be set beside the paper's.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

from gsst.errors import GsstError
from gsst.metrics.pixels import root_mean_square
from gsst.metrics.scores import SequenceScores
from gsst.metrics.style import NormalFit, frechet_distance, with_height
from gsst.networks.artscore import ArtScore
from gsst.networks.flow import Raft, dis_flow
from gsst.networks.inception import InceptionStem
from gsst.networks.lpips import lpips_if_available
from gsst.run.cache import Cache
from gsst.run.progress import progress_bar
from gsst.scene.cameras import Cameras
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.visibility import check_cameras

GAPS = {"short": 1, "long": 7}
SHORTEST_SIDE = 32
_NEAR = 1e-4


def frame_of(splats: Splats, camera: Cameras) -> Tensor:
    """uint8 [H, W, 3] over white, rounded down."""
    white = splats.means.new_ones(3)
    return (render(splats, camera, background=white, near=_NEAR).color[0].clamp(0, 1) * 255).byte()


def carried(first: Tensor, second: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """`first` moved along `flow` by softmax splatting, and `second`, black where nothing lands.

    Pictures are float [H, W, 3] in 0..255.
    """
    height, width = first.shape[:2]
    size = flow.new_tensor([width, height])
    pixels = torch.stack(
        torch.meshgrid(*(torch.arange(side, device=flow.device) for side in (width, height)), indexing="xy"),
        2,
    )
    grid = (2 * pixels + 1) / size - 1 + 2 * flow / (size - 1)
    back = functional.grid_sample(second.permute(2, 0, 1)[None], grid[None], align_corners=False)[0]
    trust = (-10 * (first - back.permute(1, 2, 0)).abs().mean(2, keepdim=True)).clamp(-10, 10).exp()

    values, places = torch.cat([first * trust, trust], 2).flatten(0, 1), (pixels + flow).flatten(0, 1)
    sums = torch.zeros_like(values)
    for offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
        corners = places.floor() + places.new_tensor(offset)
        inside = ((corners >= 0) & (corners < size)).all(1)
        shares = (1 - (corners - places).abs()).prod(1, keepdim=True)
        columns, rows = corners[inside].long().unbind(1)
        sums.index_add_(0, rows * width + columns, (values * shares)[inside])
    splat = (sums[:, :3] / (sums[:, 3:] + 1e-7)).view_as(first)
    return splat, second * (splat.sum(2, keepdim=True) != 0)


def check_sequence(splats: Splats, cameras: Cameras) -> None:
    if len(set(cameras.sizes)) > 1:
        raise GsstError("Stylos's protocol compares frames of one size, and these cameras have several.")
    if min(cameras.sizes[0]) < SHORTEST_SIDE:
        width, height = cameras.sizes[0]
        raise GsstError(f"Views of {width}x{height} pixels are too small to score. Raise --resolution.")
    check_cameras(splats, cameras)  # A blank sequence would be perfectly consistent.
    if len(cameras) <= GAPS["long"]:
        logging.getLogger("gsst").warning(
            f"Long-range scores need {GAPS['long'] + 1} views, and there are {len(cameras)}."
        )


def frames_of(splats: Splats, cameras: Cameras) -> Iterator[Tensor]:
    with progress_bar("Evaluating", len(cameras)) as advance:
        for view in range(len(cameras)):
            yield frame_of(splats, cameras[view])
            advance()


class SequenceEvaluator:
    """The flow is RAFT's with a checkpoint `raft`, and otherwise DIS's. ArtScore needs `artscore`."""

    def __init__(
        self,
        device: torch.device,
        *,
        lpips: bool = True,
        raft: str | Path | None = None,
        artscore: str | Path | None = None,
        vgg: str | Path | None = None,
        inception: str | Path | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._cache = cache = cache or Cache()
        self._device, self._inception = device, inception
        self._flow: Callable[[Tensor, Tensor], Tensor] = cache.get(Raft, device, raft) if raft else dis_flow
        self._artscore = cache.get(ArtScore, device, artscore) if artscore else None
        self._lpips = cache.get(lpips_if_available, device, vgg) if lpips else None

    def pair(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """`carried`, for two uint8 frames."""
        return carried(first.float(), second.float(), self._flow(first, second))

    @torch.no_grad()
    def score(self, frames: Iterable[Tensor], style: Tensor | None = None) -> SequenceScores:
        """`frames` are uint8 [H, W, 3]. With `style`, [H, W, 3] in 0..1, SIFID is scored too."""
        values: dict[str, list[float]] = defaultdict(list)
        earlier: deque[Tensor] = deque(maxlen=max(GAPS.values()))
        style_moments = None
        for frame in frames:
            if self._artscore:
                values["artscore"].append(self._artscore(frame / 255))
            if style is not None:
                style_moments = style_moments or self._moments(with_height(style, len(frame), SHORTEST_SIDE))
                values["sifid"].append(frechet_distance(style_moments, self._moments(frame / 255)))
            for name, gap in GAPS.items():
                if len(earlier) >= gap:
                    splat, seen = self.pair(earlier[-gap], frame)
                    values[f"{name}_rmse"].append(root_mean_square(splat - seen) / 255)
                    if self._lpips:  # The authors give it 0..255 where it expects -1..1.
                        values[f"{name}_lpips"].append(float(self._lpips((splat + 1) / 2, (seen + 1) / 2)))
            earlier.append(frame)
        return SequenceScores(**{name: fmean(found) for name, found in values.items()})

    def _moments(self, image: Tensor) -> NormalFit:
        return NormalFit.of(
            self._cache.get(InceptionStem, self._device, self._inception)(image.to(self._device)).flatten(
                0, 1
            )
        )
