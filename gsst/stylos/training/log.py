"""Scalars and pictures for TensorBoard."""

import math
from collections import defaultdict
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from gsst.errors import GsstError
from gsst.pictures.depth import color_depth
from gsst.pictures.sheets import contact_sheet
from gsst.scene.render import Rendering
from gsst.stylos.training.trainer import Report, Trainer

_SCALARS_PER_PICTURE = 25
_SHOWN_VIEWS = 4
_LEAST_CELL = 224


def check_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise GsstError("Training logs to TensorBoard: pip install tensorboard, or set log-every to 0.")


class TrainingLog:
    """Every `every` steps, writes the means since the last time. It hides an earlier run's later steps."""

    def __init__(self, folder: Path, every: int, steps_done: int, total_steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder), purge_step=steps_done + 1)
        self._every, self._total_steps = every, total_steps
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, step: int, report: Report, counts: Mapping[str, int]) -> None:
        """`step` counts from 1."""
        finite = math.isfinite(report.scalars["loss"] + report.scalars["gradient_norm"])
        for name, value in report.scalars.items() if finite else ():
            self._values[name].append(value)
        is_last = step == self._total_steps
        if step % self._every == 0 or is_last:
            means = {name: fmean(values) for name, values in self._values.items()}
            if means.get("mse"):
                means["psnr"] = -10 * math.log10(means["mse"])
            for name, value in (
                means | {name: counts[name] for name in ("skipped_steps", "skipped_images")}
            ).items():
                self._writer.add_scalar(f"train/{name}", value, step)
            self._values.clear()
        if finite and ((step - 1) % (self._every * _SCALARS_PER_PICTURE) == 0 or is_last):
            self._writer.add_image("train/views", np.asarray(_sheet(report)), step, dataformats="HWC")

    def close(self) -> None:
        self._writer.close()


class LoggedTrainer:
    """The trainer as the driver's job. The log opens at the first step, once a resumed run knows it."""

    def __init__(self, trainer: Trainer, folder: Path, every: int) -> None:
        self._trainer, self._folder, self._every = trainer, folder, every
        self._log: TrainingLog | None = None
        self.total_steps = trainer.total_steps
        self.state_dict, self.load_state_dict = trainer.state_dict, trainer.load_state_dict

    @property
    def steps_done(self) -> int:
        return self._trainer.steps_done

    def step(self) -> None:
        if self._every and not self._log:
            self._log = TrainingLog(self._folder, self._every, self.steps_done, self.total_steps)
        report = self._trainer.step()
        if self._log:
            self._log.add(self.steps_done, report, self._trainer.counts)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def summary(self, styles: int) -> str:
        scenes, processes = len(self._trainer.batches.scenes), self._trainer.ranks.count
        sizes = [(each.numel(), each.requires_grad) for each in self._trainer.model.parameters()]
        trained, total = sum(size for size, learns in sizes if learns), sum(size for size, _ in sizes)
        return (
            f"Training {trained / 1e6:,.1f} M of {total / 1e6:,.1f} M parameters "
            f"on {scenes:,} scene{'s' * (scenes > 1)}"
            + (f" and {styles:,} style{'s' * (styles > 1)}" if styles else "")
            + (f", in {processes} processes." if processes > 1 else ".")
        )

    def facts(self) -> dict[str, Any]:
        """For the run record."""
        trainer = self._trainer
        skipped = {name: trainer.counts[name] for name in ("skipped_images", "skipped_steps")}
        return {"scenes": len(trainer.batches.scenes), **skipped, "settings": trainer.settings.flat()}


def _sheet(report: Report) -> Image.Image:
    """A row for each of the first scene's first views."""
    batch, rendering = report.batch, Rendering(*(each[0, :_SHOWN_VIEWS] for each in report.rendering))
    depths, pictures = color_depth(rendering), []
    for view, color in enumerate(rendering.color):
        pictures += [batch.images[0, view], batch.styles[0], batch.targets[0, view], color, depths[view]]
    labels = ["input", "style", "target", "render", "depth"]
    height, width = batch.styles.shape[1:3]
    zoom = max(1, _LEAST_CELL // width)
    return contact_sheet(
        pictures, labels * len(depths), columns=len(labels), cell=(zoom * width, zoom * height)
    )
