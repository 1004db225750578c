"""A training run, one optimiser step at a time, alone or in step with other processes."""

import logging
import math
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gsst.errors import GsstError
from gsst.profiling import profiled
from gsst.run.ranks import Ranks
from gsst.scene.render import Rendering
from gsst.stylos.precision import part_dtype
from gsst.stylos.training.batches import Batch, Batches
from gsst.stylos.training.objective import Objective, render_views
from gsst.stylos.training.sequences import FrameFolder
from gsst.stylos.training.settings import RunSettings, TrainSettings
from gsst.stylos.training.start import first_model
from gsst.stylos.training.vggt import PARTS

_BETAS = (0.9, 0.95)
_FIRST_RATE_SHARE = 1e-3
_MOST_SKIPS_IN_A_ROW = 50

logger = logging.getLogger("gsst")


@dataclass(frozen=True, eq=False)
class Report:
    """Of one step. The scalars are the global batch's, and the pictures this process's."""

    scalars: dict[str, float]
    batch: Batch
    rendering: Rendering


def rate_at(step: int, peak: float, run: RunSettings) -> float:
    if step < run.warmup:
        return peak * (_FIRST_RATE_SHARE + (1 - _FIRST_RATE_SHARE) * step / run.warmup)
    final = min(run.final_rate, peak)
    return (
        final + (peak - final) * (1 + math.cos(math.pi * (step - run.warmup) / (run.steps - run.warmup))) / 2
    )


class Trainer:
    def __init__(
        self, settings: TrainSettings, scenes: Sequence[FrameFolder], styles: Sequence[Path], ranks: Ranks
    ) -> None:
        self.settings, self.ranks = settings, ranks
        run, device = settings.run, ranks.device
        self.total_steps, self.steps_done = run.steps, 0
        self.counts = {"skipped_steps": 0, "skipped_in_a_row": 0, "skipped_images": 0}
        own_parts = range(ranks.rank * run.accumulate, (ranks.rank + 1) * run.accumulate)
        self.batches = Batches(scenes, styles, settings, own_parts)
        self._objective = Objective(settings, device, ranks.count * run.accumulate)
        self.model = first_model(settings, device)

        self._trained = {name: each for name, each in self.model.named_parameters() if each.requires_grad}
        groups: dict[float, list[nn.Parameter]] = {}
        for name, parameter in self._trained.items():
            is_pretrained = run.start != "scratch" and name.partition(".")[0] in PARTS
            groups.setdefault(run.rate * (run.pretrained_rate_share if is_pretrained else 1), []).append(
                parameter
            )
        self._peaks = list(groups)
        self._optimizer = torch.optim.AdamW(
            [{"params": each} for each in groups.values()],
            betas=_BETAS,
            weight_decay=run.weight_decay,
            fused=True,
        )
        self._half = _half_type(run, device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._half == torch.float16)
        self._network: nn.Module = self.model
        if ranks.count > 1:
            self._network = DistributedDataParallel(self.model, gradient_as_bucket_view=True)
            # It fires on the strides of axes of length 1, which cost nothing.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")

    def close(self) -> None:
        """Lets go of the process group, which `join_ranks` must be the last to hold."""
        self.batches.close()
        self._network = self.model

    @torch.enable_grad()
    @profiled("step")
    def step(self) -> Report:
        run, weights = self.settings.run, self._objective.weights
        for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = rate_at(self.steps_done, peak, run)
        sums, skipped = [], 0
        for part, batch in enumerate(self.batches.of_step(self.steps_done, self.ranks.device), 1):
            waits = isinstance(self._network, DistributedDataParallel) and part < run.accumulate
            with self._network.no_sync() if waits else nullcontext():  # type: ignore[operator]
                terms, rendering = self._terms(batch)
                loss = torch.stack([weights[name] * term for name, term in terms.items()]).sum()
                with profiled("backward"):
                    self._scaler.scale(loss / run.accumulate).backward()
            sums.append(torch.stack([loss, *terms.values()]).detach())
            skipped += batch.skipped

        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._trained.values(), run.clip_norm, foreach=True)
        own = torch.cat(
            [torch.stack(sums).mean(0), norm[None], norm.new_tensor([skipped * self.ranks.count])]
        )
        # Every process gets the same numbers, and so decides the same.
        *values, skipped_images = self.ranks.average(own).tolist()
        self._update(all(map(math.isfinite, values)))
        self.counts["skipped_images"] += round(skipped_images)
        scalars = dict(zip(["loss", *terms, "gradient_norm"], values, strict=True))
        scalars["rate"] = rate_at(self.steps_done, run.rate, run)
        self.steps_done += 1
        return Report(scalars, batch, Rendering(*(each.detach() for each in rendering)))

    def _terms(self, batch: Batch) -> tuple[dict[str, Tensor], Rendering]:
        with torch.autocast(self.ranks.device.type, self._half, enabled=self._half is not None):
            labels = self._objective.labels(batch)
            geometry, colors = self._network(batch.images, batch.styles)
        rendering = render_views(geometry, colors, self.model.config)
        return self._objective.terms(batch, labels, geometry, rendering), rendering

    @profiled("update")
    def _update(self, finite: bool) -> None:
        counts = self.counts
        if finite:
            self._optimizer.step()
            counts["skipped_in_a_row"] = 0
        else:
            counts["skipped_steps"] += 1
            counts["skipped_in_a_row"] += 1
            if self.ranks.leads:
                logger.warning(f"Skipping step {self.steps_done + 1}: its loss or gradient is not finite.")
        self._scaler.update()
        self._optimizer.zero_grad()
        if counts["skipped_in_a_row"] >= min(_MOST_SKIPS_IN_A_ROW, self.total_steps):
            raise GsstError(
                f"{counts['skipped_in_a_row']} steps in a row were not finite, so training has diverged. "
                "Start again with a lower rate, or with precision = full."
            )

    def state_dict(self) -> dict[str, Tensor]:
        state = {}
        for name, parameter in self._trained.items():
            state[f"model.{name}"] = parameter.detach()
            state |= {
                f"adam.{key}.{name}": each for key, each in self._optimizer.state.get(parameter, {}).items()
            }
        numbers = {"steps_done": self.steps_done, **self.counts}
        state |= {name: torch.tensor(number) for name, number in numbers.items()}
        return state | {
            f"scaler.{key}": torch.tensor(value) for key, value in self._scaler.state_dict().items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Continues a run that was built with the same settings and start, which gives the frozen tensors."""
        for name, parameter in self._trained.items():
            parameter.detach().copy_(state.pop(f"model.{name}"))
            if f"adam.step.{name}" in state:
                keys = ("step", "exp_avg", "exp_avg_sq")
                self._optimizer.state[parameter] = {
                    key: state.pop(f"adam.{key}.{name}").to(parameter.device) for key in keys
                }
        self.steps_done = int(state["steps_done"])
        self.counts = {name: int(state[name]) for name in self.counts}
        if scaler := {
            key.removeprefix("scaler."): state[key].item() for key in state if key.startswith("scaler.")
        }:
            self._scaler.load_state_dict(scaler)


def _half_type(run: RunSettings, device: torch.device) -> torch.dtype | None:
    """The type of autocast, if any. Weights, cameras, depth, rendering and losses keep float32."""
    if run.precision == "full" or (run.precision == "auto" and device.type == "cpu"):
        return None
    return part_dtype("aggregator", device, "half")
