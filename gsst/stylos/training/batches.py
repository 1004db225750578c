"""The batches of a run. Each is a function of the seed, the step and its scenes' places in the global batch.

So every process draws the same shape and jitter without being told, any split of a global batch holds the
same pictures, and a resumed run needs no state but its step.
"""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gsst.errors import GsstError
from gsst.stylos.config import PATCH
from gsst.stylos.training.framing import Framing, Jitter, read_picture, resized, stacked
from gsst.stylos.training.labels import Labels, colmap_model, posed_frames, scene_labels
from gsst.stylos.training.sequences import FrameFolder
from gsst.stylos.training.settings import TrainSettings

CLIP_CROPS = 4
_SELF_STYLE_FADE = 1 / 2_000_000  # of the probability, at each step
_OVERSAMPLING = 2
_ATTEMPTS = 200
_READERS = 8

logger = logging.getLogger("gsst")


@dataclass(frozen=True)
class StepShape:
    """What all processes share in one step."""

    step: int
    views: int
    scenes: int  # in one batch
    size: tuple[int, int]
    jitter: Jitter
    self_style: bool


@dataclass(frozen=True, eq=False)
class Batch:
    images: Tensor  # [B, V, H, W, 3] in 0..1, which the network sees
    targets: Tensor  # the same, jittered
    styles: Tensor  # [B, H, W, 3]
    self_style: bool
    crops: Tensor  # [B, V, CLIP_CROPS, 3] in 0..1, on the CPU: each crop's side, row and column
    labels: Labels | None
    skipped: int  # pictures that could not be read


@dataclass(eq=False)
class _Sample:
    views: list[np.ndarray] = field(default_factory=list)
    targets: list[np.ndarray] = field(default_factory=list)
    style: np.ndarray = field(init=False)
    crops: np.ndarray = field(init=False)
    labels: Labels | None = None
    unreadable: set[Path] = field(default_factory=set)


class Batches:
    """`parts` are this process's shares of the global batch, which has `StepShape.scenes` scenes in each."""

    def __init__(
        self, scenes: Sequence[FrameFolder], styles: Sequence[Path], settings: TrainSettings, parts: range
    ) -> None:
        self._run, self._data, self._styles, self._parts = settings.run, settings.data, styles, parts
        loss, least = settings.loss, settings.data.least_views
        self._posed = (
            self._run.stage == 1 and loss.teacher == "colmap" and bool(loss.pose_weight or loss.depth_weight)
        )
        self.scenes = [scene for scene in scenes if scene.length >= least]
        if not self.scenes:
            raise GsstError(f"No scene has the {least} frames that least-views asks for.")
        if short := len(scenes) - len(self.scenes):
            logger.info(f"Leaving out {short} of {len(scenes)} scenes, which have under {least} frames.")
        if self._run.stage == 2 and not styles:
            raise GsstError("Stage 2 needs styles: give a folder of paintings.")
        for scene in self.scenes if self._posed else ():
            colmap_model(scene)
        self._lengths = np.array([scene.length for scene in self.scenes])
        self._named: set[Path] = set()
        self._readers = ThreadPoolExecutor(_READERS, "gsst frames")
        self._coming: dict[int, list[list[Future[_Sample]]]] = {}
        read_picture.cache_clear()
        posed_frames.cache_clear()

    def plan(self, step: int) -> StepShape:
        data, random = self._data, self._random(step, 0)
        counts = np.arange(data.least_views, min(data.most_views, self._lengths.max()) + 1)
        views = int(random.choice(counts, p=counts**2 / (counts**2).sum()))
        height = PATCH * int(random.integers(data.least_height // PATCH, data.resolution // PATCH + 1))
        jitter = Jitter(
            1 + data.brightness_jitter * random.uniform(-1, 1), data.hue_jitter * random.uniform(-1, 1)
        )
        self_style = self._run.stage == 1 or random.random() < data.self_style - step * _SELF_STYLE_FADE
        return StepShape(
            step, views, data.images // views, (data.resolution, height), jitter, bool(self_style)
        )

    def of_step(self, step: int, device: torch.device) -> Iterator[Batch]:
        """One batch for each part. The next step's are read meanwhile."""
        wanted = range(step, min(step + 2, self._run.steps))
        self._coming = {each: self._coming.get(each) or self._ordered(self.plan(each)) for each in wanted}
        self_style = self.plan(step).self_style
        for futures in self._coming.pop(step):
            yield _joined([future.result() for future in futures], self_style, device)

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)

    def _random(self, step: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._run.seed, self._run.stage, step, stream])

    def _ordered(self, plan: StepShape) -> list[list[Future[_Sample]]]:
        return [
            [self._readers.submit(self._sample, plan, part * plan.scenes + own) for own in range(plan.scenes)]
            for part in self._parts
        ]

    def _sample(self, plan: StepShape, place: int) -> _Sample:
        random, sample = self._random(plan.step, 1 + place), _Sample()
        mirrored = self._data.flip and random.random() < 0.5
        self._draw_views(
            sample, plan.views, Framing(plan.size, random.uniform(self._data.least_crop, 1), mirrored), random
        )
        sample.targets = [plan.jitter(view) for view in sample.views]
        if plan.self_style:
            sample.style = sample.targets[random.integers(plan.views)]
        else:
            sample.style = self._draw_style(sample, plan.size, random)
        sample.crops = random.random((plan.views, CLIP_CROPS, 3))
        return sample

    def _draw_views(self, sample: _Sample, views: int, framing: Framing, random: np.random.Generator) -> None:
        for _ in range(_ATTEMPTS):
            scene = self.scenes[random.choice(np.flatnonzero(self._lengths >= views))]
            posed = posed_frames(scene) if self._posed else None
            frames = [path for path in posed or scene.frames if path not in sample.unreadable]
            if len(frames) < views:
                continue
            paths = [frames[index] for index in _spaced(len(frames), views, self._data.most_gap, random)]
            pictures = [picture for path in paths if (picture := self._read(path, sample, self._posed))]
            if len(pictures) == views:
                sample.views = [framing.view(picture) for picture in pictures]
                sample.labels = scene_labels([posed[path] for path in paths], framing) if posed else None
                return
        raise GsstError(f"Found no scene with {views} usable frames. Mend the data, or lower most-views.")

    def _draw_style(self, sample: _Sample, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
        for _ in range(_ATTEMPTS):
            if picture := self._read(self._styles[int(random.integers(len(self._styles)))], sample):
                if not self._data.vary_styles:
                    return resized(picture, np.zeros(2), np.ones(2), size)
                shares = random.uniform(0.4, 1, 2)
                part = resized(picture, random.uniform(0, 1 - shares), shares, size)
                # A gamma reaches pale styles without burning them out, as a large brightness factor would.
                part = part ** np.float32(np.exp(random.uniform(-1.1, 0.5)))
                return Jitter(random.uniform(0.7, 1.1), random.random(), random.uniform(0.4, 1.6))(part)
        raise GsstError("Found no style that can be read. Give a folder of JPEG or PNG files.")

    def _read(self, path: Path, sample: _Sample, posed: bool = False) -> Image.Image | None:
        try:
            return read_picture(path, _OVERSAMPLING * self._data.resolution, posed)
        except GsstError as error:
            sample.unreadable.add(path)
            if path not in self._named:
                self._named.add(path)
                logger.warning(f"Skipping a picture. {error}")
            return None


def _spaced(length: int, views: int, most_gap: int, random: np.random.Generator) -> np.ndarray:
    """Rising frame numbers. In a short scene the gaps are narrower, so that they fit."""
    widest = min(most_gap, (length - 1) // max(1, views - 1))
    offsets = np.cumsum([0, *(random.integers(1, widest + 1, views - 1) if views > 1 else ())])
    return random.integers(length - offsets[-1]) + offsets


def _joined(samples: list[_Sample], self_style: bool, device: torch.device) -> Batch:
    def pictures(name: str) -> Tensor:
        return stacked([getattr(sample, name) for sample in samples]).to(device)

    labels = None
    if each := [sample.labels for sample in samples if sample.labels]:
        depth = torch.stack([one.depth for one in each]).to(device)
        labels = Labels(torch.stack([one.poses for one in each], 1).to(device), depth, depth > 0)
    crops, skipped = (
        stacked([sample.crops for sample in samples]),
        sum(len(one.unreadable) for one in samples),
    )
    return Batch(
        pictures("views"), pictures("targets"), pictures("style"), self_style, crops, labels, skipped
    )
