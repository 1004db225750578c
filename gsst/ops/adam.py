"""Adam in one pass over memory, with the gradients of the terms that tie a parameter to an anchor."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from gsst.ops.derivatives import in_place, unrecorded
from gsst.profiling import profiled


@torch.library.register_fake("gsst::adam_step")
def _adam_step_fake(*arguments: object) -> None:
    return None


in_place("adam_step")


@dataclass(eq=False)
class Group:
    """One tensor to optimise. Any field but `parameter` may be changed between steps."""

    parameter: Tensor  # [N, ...] contiguous float32
    rate: float
    anchor: Tensor | None = None  # shaped like the parameter
    drift: float = 0.0  # adds drift * |parameter - anchor| to the loss: one Euclidean norm over all elements
    pull: float = 0.0  # adds pull * |parameter - anchor|^2
    row_rates: Tensor | None = None  # [N] multipliers of the rate; 0 leaves a row bit for bit


@dataclass(eq=False)
class _State:
    mean: Tensor
    square: Tensor
    steps: int = 0
    distance: Tensor | None = None  # |parameter - anchor|, which each step leaves for the next
    measured: tuple[int, ...] = ()  # `_identity` of the tensors that `distance` is true of
    anchor: Tensor | None = None  # held, so that no other tensor can take its identity

    def note(self, distance: Tensor, parameter: Tensor, anchor: Tensor) -> None:
        self.distance, self.measured, self.anchor = distance, _identity(parameter, anchor), anchor


def _identity(parameter: Tensor, anchor: Tensor) -> tuple[int, ...]:
    return parameter._version, id(anchor), anchor._version


class Adam:
    """Adam over named tensors. An element whose gradient is not finite sits that step out."""

    def __init__(
        self, groups: Mapping[str, Group], betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-15
    ) -> None:
        self.groups = dict(groups)
        self.betas = betas
        self.eps = eps
        self._states = {
            name: _State(torch.zeros_like(group.parameter), torch.zeros_like(group.parameter))
            for name, group in self.groups.items()
        }

    @torch.no_grad()
    @profiled("adam")
    def step(self) -> None:
        """Updates each parameter that has a gradient, and clears that gradient."""
        for name, group in self.groups.items():
            parameter, state, anchor = group.parameter, self._states[name], group.anchor
            if parameter.grad is None:
                continue
            distance = None if anchor is None else self._distance(name)
            with unrecorded():
                torch.ops.gsst.adam_step(
                    *(parameter, parameter.grad, state.mean, state.square, anchor, distance, group.row_rates),
                    *(state.steps + 1, group.rate, *self.betas, self.eps, group.drift, group.pull),
                )
            torch.autograd.graph.increment_version(parameter)
            parameter.grad = None
            state.steps += 1
            if anchor is not None and distance is not None:
                state.note(distance, parameter, anchor)

    def drift_norm(self, name: str) -> Tensor:
        """|parameter - anchor|, as a tensor of no dimensions on the parameter's device."""
        return self._distance(name).clone()

    def reset(self, name: str) -> None:
        """Forgets a group's moments."""
        self._states[name].mean.zero_()
        self._states[name].square.zero_()

    @torch.no_grad()
    def reindex(self, parameters: Mapping[str, Tensor], source_rows: Tensor) -> None:
        """Takes on new tensors for the named groups, after rows were added, dropped or moved.

        Row i inherits the moments, anchor and rate of old row `source_rows[i]`. Where that is -1, it starts
        with no moments, anchored where it stands, at the full rate.
        """

        def inherit(old: Tensor, fresh: Tensor | float) -> Tensor:
            rows = torch.cat([old, old.new_zeros(1, *old.shape[1:])])[source_rows]
            return torch.where((source_rows < 0).view(-1, *[1] * (old.dim() - 1)), fresh, rows)

        for name, parameter in parameters.items():
            group, state = self.groups[name], self._states[name]
            group.parameter = parameter
            group.anchor = None if group.anchor is None else inherit(group.anchor, parameter)
            group.row_rates = None if group.row_rates is None else inherit(group.row_rates, 1.0)
            self._states[name] = _State(inherit(state.mean, 0.0), inherit(state.square, 0.0), state.steps)

    def state_dict(self) -> dict[str, Tensor]:
        """The optimiser's own tensors, not copied. Parameters, anchors and rates are the caller's to save."""
        tensors: dict[str, Tensor] = {}
        for name, state in self._states.items():
            tensors |= {f"{name}.mean": state.mean, f"{name}.square": state.square}
            tensors[f"{name}.steps"] = torch.tensor(state.steps)
            if self.groups[name].anchor is not None:
                tensors[f"{name}.distance"] = self._distance(name)
        return tensors

    @torch.no_grad()
    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the parameters first: the next steps then repeat those of the saved run bit for bit."""
        for name, group in self.groups.items():
            parameter = group.parameter
            mean, square = (tensors[f"{name}.{key}"].to(parameter, copy=True) for key in ("mean", "square"))
            if mean.shape != parameter.shape:
                raise ValueError(
                    f"Saved moments of {name} are {list(mean.shape)}, not {list(parameter.shape)}"
                )
            state = self._states[name] = _State(mean, square, int(tensors[f"{name}.steps"]))
            if group.anchor is not None and f"{name}.distance" in tensors:
                state.note(tensors[f"{name}.distance"].to(parameter, copy=True), parameter, group.anchor)

    @torch.no_grad()
    def _distance(self, name: str) -> Tensor:
        group, state = self.groups[name], self._states[name]
        if group.anchor is None:
            raise ValueError(f"The group {name} has no anchor")
        distance = state.distance
        if distance is None or state.measured != _identity(group.parameter, group.anchor):
            distance = (group.parameter - group.anchor).nan_to_num_(0.0, 0.0, 0.0).square_().sum().sqrt()
            state.note(distance, group.parameter, group.anchor)
        return distance
