"""A reconstruction, one step at a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gsst.errors import GsstError
from gsst.ops.adam import Adam, Group
from gsst.ops.ssim import l1_ssim
from gsst.profiling import profiled
from gsst.reconstruct.growth import choose_rows, split_apart
from gsst.reconstruct.photos import READ_AHEAD, PhotoStore, as_target, without_masked
from gsst.reconstruct.schedule import Schedule
from gsst.reconstruct.settings import ReconstructSettings
from gsst.reconstruct.start import camera_distances
from gsst.scene.cameras import Cameras
from gsst.scene.render import pair_counts, render
from gsst.scene.splats import Splats

_CHECK_EVERY = 100  # steps; each check waits for the device
_NEAR = 0.05  # of the scene's median distance from the cameras
_FADE = 0.01  # taken from every opacity at each growth, so that what no photo needs is soon dropped
# Of a Gaussian's distance from the cameras. Wider ones reach through what hides them, and are no surface.
_WIDEST = 0.1
_BACKGROUNDS = 251


def step_count(settings: ReconstructSettings, photos: int) -> int:
    return max(3000, 30 * photos) if settings.steps is None else settings.steps


def gaussian_budget(settings: ReconstructSettings, sizes: Sequence[tuple[int, int]]) -> int:
    """More photos overlap more, so the budget grows with the root of their number."""
    pixels = sum(width * height for width, height in sizes) / len(sizes)
    share = 0.63 * math.sqrt(max(1, len(sizes) / 40))
    return settings.gaussians or min(max(round(share * pixels / 1000) * 1000, 2000), 3_000_000)


class Reconstructor:
    """Fits Gaussians to `photos[view]` for each of `views`, from `start` and on its device.

    A step fits one photo. `origins` has the photo of each view in `photos`, where a panorama has several.
    """

    def __init__(
        self,
        photos: PhotoStore,
        views: Sequence[int],
        start: Splats,
        settings: ReconstructSettings,
        origins: Sequence[int] = (),
    ) -> None:
        by_photo = defaultdict(list)
        for index, view in enumerate(views):
            by_photo[origins[view] if origins else index].append(index)
        self._batches = list(by_photo.values())  # of indices into `views`
        self.total_steps, self.steps_done = step_count(settings, len(self._batches)), 0
        self._photos, self._views, self._cameras = photos, views, photos.cameras[views]
        self._schedule = Schedule(self.total_steps, len(self._batches), settings.seed)
        self._first, self._most = len(start), gaussian_budget(settings, self._cameras.sizes)
        self._start, self._device, self._degree = start, start.device, settings.sh_degree
        self.near = _NEAR * float(camera_distances(start.means, self._cameras).median())
        self._levels: dict[float, Cameras] = {}
        self._long_side = max(map(max, self._cameras.sizes))
        # A changing background shows through any hole, so that the scene is as opaque as its photos.
        generator = torch.Generator().manual_seed(settings.seed)
        self._backgrounds = torch.rand(_BACKGROUNDS, 3, generator=generator).to(start.device)
        self._loss = start.means.new_zeros(())
        rest = start.sh.new_zeros(len(start), (settings.sh_degree + 1) ** 2 - 1, 3)
        self._begin(replace(start, sh=start.sh[:, :1]).tensors() | {"sh_rest": rest})

    def _begin(self, tensors: dict[str, Tensor], reach: Tensor | None = None) -> None:
        leaves = {
            name: tensor.to(self._device, copy=True).requires_grad_() for name, tensor in tensors.items()
        }
        self._adam = Adam({name: Group(leaf, 0.0) for name, leaf in leaves.items()})
        self._fit_to_rows(reach)

    def _fit_to_rows(self, reach: Tensor | None = None) -> None:
        """`reach` [N] is how far each Gaussian was from the cameras when the rows last changed."""
        means = self._adam.groups["means"]
        self._pairs: dict[float, Tensor] = {}  # by share of the resolution
        if reach is None:
            reach = camera_distances(means.parameter.detach(), self._cameras)
        means.row_rates = self._reach = reach.to(self._device)
        self._widest = (_WIDEST * self._reach).log()[:, None].repeat(1, 3)
        self._pull, self._seen = means.parameter.new_zeros(2, len(means.parameter))
        self._offsets = means.parameter.new_zeros(1, len(means.parameter), 2).requires_grad_()

    def _parameters(self) -> dict[str, Tensor]:
        return {name: group.parameter for name, group in self._adam.groups.items()}

    def cost(self, step: int) -> float:
        """Roughly how long a step takes: about half of a late one goes on pixels, and half on Gaussians."""
        gaussians = self._schedule.gaussians(step, self._first, self._most) / self._most
        return self._schedule.size_share(step, self._long_side) ** 2 + gaussians + 0.05

    def _cameras_at(self, share: float) -> Cameras:
        if share not in self._levels:
            sizes = [
                (math.ceil(share * width), math.ceil(share * height)) for width, height in self._cameras.sizes
            ]
            self._levels[share] = self._cameras.with_sizes(sizes).to(self._device)
        return self._levels[share]

    @torch.enable_grad()
    @profiled("step")
    def step(self) -> None:
        step, schedule = self.steps_done, self._schedule
        coming = (self._batches[schedule.view(step + ahead)] for ahead in range(1, READ_AHEAD + 1))
        self._photos.read_ahead(self._views[index] for batch in coming for index in batch)
        first, *others = (self._add_gradients(index) for index in self._batches[schedule.view(step)])
        for name, rate in schedule.rates(step).items():
            self._adam.groups[name].rate = rate
        self._adam.step()
        self._parameters()["log_scales"].detach().clamp_(max=self._widest)
        self._loss = torch.stack([first, *others]).mean() if others else first
        self.steps_done = step + 1
        if schedule.grows_after(self.steps_done):
            self._grow()
        if self.steps_done % _CHECK_EVERY == 0:
            self._check_finite()

    def _add_gradients(self, index: int) -> Tensor:
        """Of the loss in one view, which it returns."""
        step, schedule = self.steps_done, self._schedule
        share = schedule.size_share(step, self._long_side)
        camera = self._cameras_at(share)[index]
        if share not in self._pairs:
            self._pairs[share] = pair_counts(len(self._views), self._device)
        background = self._backgrounds[step % _BACKGROUNDS]
        with profiled("photo"):
            shot = self._photos.shot(self._views[index])
            target = as_target(shot.pixels, camera.sizes[0], background)

        tensors, degree = self._parameters(), min(schedule.sh_degree(step), self._degree)
        rest, growing = tensors.pop("sh_rest"), schedule.is_growing(step)
        image = render(
            self._start.with_tensors(tensors),
            camera,
            background=background,
            near=self.near,
            sh_degree=degree,
            sh_rest=rest if degree else None,
            screen_offsets=self._offsets if growing else None,
            pair_count=self._pairs[share][index],
        ).color.squeeze(0)
        loss = l1_ssim(*without_masked(image, target, shot.mask))
        with profiled("backward"):
            loss.backward()
        if self._offsets.grad is not None:
            pull, self._offsets.grad = torch.hypot(*self._offsets.grad[0].T), None
            self._pull.add_(pull, alpha=max(camera.sizes[0]))
            self._seen.add_(pull.sign_())
        return loss.detach()

    @torch.no_grad()
    @profiled("densify")
    def _grow(self) -> None:
        tensors = self._parameters()
        opacities = tensors["opacity_logits"].sigmoid()
        wanted = self._schedule.gaussians(self.steps_done, self._first, self._most)
        rows, halves = choose_rows(opacities, self._pull / self._seen.clamp(min=1), wanted)
        tensors = {name: tensor.index_select(0, rows) for name, tensor in tensors.items()}
        tensors["opacity_logits"] = (opacities[rows] - _FADE).logit(1e-3)
        first = len(rows) - halves
        twins = {name: tensor[first:] for name, tensor in tensors.items() if name != "sh_rest"}
        for name, tensor in split_apart(self._start.with_tensors(twins)).tensors().items():
            tensors[name][first:] = tensor
        rows[first:] = -1
        self._adam.reindex({name: tensor.requires_grad_() for name, tensor in tensors.items()}, rows)
        self._fit_to_rows()

    @property
    def splats(self) -> Splats:
        """A copy of the result so far, less the Gaussians too faint to see."""
        self._check_finite()
        tensors = {name: tensor.detach() for name, tensor in self._parameters().items()}
        tensors["sh"] = torch.cat([tensors["sh"], tensors.pop("sh_rest")], 1)
        visible = tensors["opacity_logits"].sigmoid() >= 1 / 255
        return self._start.with_tensors(tensors)[visible]

    @profiled("check")
    def _check_finite(self) -> None:
        if not (self._loss + sum(tensor.detach().sum() for tensor in self._parameters().values())).isfinite():
            raise GsstError(
                f"The loss stopped being finite by step {self.steps_done}. Check the capture's poses."
            )

    def state_dict(self) -> dict[str, Tensor]:
        self._check_finite()
        return {
            "steps_done": torch.tensor(self.steps_done),
            "loss": self._loss,
            "pull": self._pull.clone(),
            "seen": self._seen.clone(),
            "reach": self._reach,
            **self._parameters(),
            **{f"adam.{name}": tensor for name, tensor in self._adam.state_dict().items()},
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._begin({name: state[name] for name in self._adam.groups}, state["reach"])
        self._adam.load_state_dict({name.removeprefix("adam."): tensor for name, tensor in state.items()})
        self._loss, self._pull, self._seen = (
            state[name].to(self._device, copy=True) for name in ("loss", "pull", "seen")
        )
        self.steps_done = int(state["steps_done"])

    def facts(self) -> dict[str, Any]:
        """For the run record."""
        return {"starting_gaussians": self._first, "budget": self._most, "last_loss": float(self._loss)}
