"""The parameters that a run changes, and their optimisers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gsst.gast.anchor import Anchor, Anchors
from gsst.gast.bend import Bend
from gsst.gast.frame import Frame
from gsst.gast.schedule import Stage
from gsst.gast.settings import GastSettings
from gsst.ops.adam import Adam, Group
from gsst.profiling import profiled
from gsst.scene.cameras import Cameras
from gsst.scene.splats import SH_DC, Splats

_GEOMETRY = ("means", "quats", "log_scales", "opacity_logits")
_FARTHEST = 0.02  # that a Gaussian moves along an axis, in view widths, at geometry 1
_MOST_GROWTH, _MOST_SHRINKING = 0.6, 1.2  # of a log-scale; more makes needles and gaps
_BLUNTING = 0.3  # by which the log of a needle's length must shrink
_MOST_FADING = 3.0  # of an opacity's logit, either way


class Canvas:
    """The scene as painted so far. `settings` are those of each region; rows outside them never change."""

    def __init__(self, anchor: Anchor, color_axes: Tensor, settings: Sequence[GastSettings]) -> None:
        self.anchor, self._settings, common = anchor, settings, settings[0]
        self._color_axes = color_axes.to(anchor.splats.device)

        def per_row(value: Callable[[GastSettings], float]) -> Tensor:
            return anchor.shares @ anchor.shares.new_tensor([value(each) for each in settings])

        coloring = per_row(lambda each: each.changes_colors * each.strength)
        moving = per_row(lambda each: each.changes_geometry * each.strength * each.geometry)
        reshaping = moving.clamp(max=1)  # Past 1, faster shapes only make needles and blobs.
        self.painted, self._colored = (coloring > 0) | (moving > 0), coloring > 0
        self._stages = dict.fromkeys(_GEOMETRY if moving.any() else (), Stage.GEOMETRY)
        if coloring.any():
            self._stages["sh"] = Stage.COLOR
        start = anchor.splats.tensors()
        self._parameters = {name: start[name].clone().requires_grad_() for name in self._stages}

        longest, middle, _ = start["log_scales"].sort(dim=1, descending=True).values.unbind(dim=1)
        # A needle that turns sticks out of the surface.
        turning = reshaping * (middle - longest).exp() if common.bounded else reshaping
        rates = {
            "sh": (common.color_rate, coloring),
            "means": (common.position_rate, moving * anchor.reach),
            "quats": (common.rotation_rate, turning),
            "log_scales": (common.scale_rate, reshaping),
            "opacity_logits": (common.opacity_rate, reshaping),
        }
        self._rates = {name: rate for name, (rate, _) in rates.items()}
        groups = {}
        for name, parameter in self._parameters.items():
            drift = 0.0 if name in ("sh", "means") else common.drift_weight
            groups[name] = Group(
                # For colours, Adam moves a step along the axes, which `update` then adds to them.
                parameter.new_zeros(len(parameter), len(color_axes)) if name == "sh" else parameter,
                self._rates[name],
                anchor=start[name] if drift else None,
                drift=drift,
                row_rates=rates[name][1],
            )
        self._bend, self._bend_units = None, rates["means"][1][:, None]
        if common.bend_rate and moving.any():
            self._bend, self._rates["bend"] = Bend(start["means"], anchor.reach), common.bend_rate
            groups["bend"] = Group(self._bend.step, common.bend_rate)
        # Each group counts its own steps, so this is one Adam for each stage.
        self._adam = Adam(groups, betas=(common.momentum, 0.999))

        # Most formats store base colours in 0..1. One that starts outside is only kept from going farther.
        self._bounds = {"sh": (start["sh"].clamp(max=-0.5 / SH_DC), start["sh"].clamp(min=0.5 / SH_DC))}
        if common.bounded and moving.any():
            farthest, scales = (_FARTHEST * moving * anchor.reach)[:, None], start["log_scales"]
            widest = (middle[:, None] + _MOST_GROWTH).maximum(scales - _BLUNTING * reshaping[:, None])
            self._bounds |= {
                "means": (start["means"] - farthest, start["means"] + farthest),
                "log_scales": (scales - _MOST_SHRINKING, widest),
                "opacity_logits": (
                    start["opacity_logits"] - _MOST_FADING,
                    start["opacity_logits"] + _MOST_FADING,
                ),
            }

    def splats(self, stage: Stage | None = None) -> Splats:
        """The scene in the working frame, with gradients for the parameters of `stage` alone."""
        live = {
            name: parameter if stage and self._stages[name] in stage else parameter.detach()
            for name, parameter in self._parameters.items()
        }
        return self.anchor.splats.with_tensors(live)

    @torch.no_grad()
    @profiled("update")
    def update(self, stage: Stage, rate: float, camera: Cameras) -> None:
        """Takes one step along the gradients, with every learning rate times `rate`."""
        for name, group in self._adam.groups.items():
            group.rate = self._rates[name] * rate
        colors, means, scales = (self._parameters.get(name) for name in ("sh", "means", "log_scales"))
        color_step = bend = None
        if colors is not None and colors.grad is not None:
            color_step = self._adam.groups["sh"].parameter.zero_()
            color_step.grad, colors.grad = colors.grad[:, 0] @ self._color_axes.T, None
        if means is not None and means.grad is not None and (bend := self._bend):
            assert scales is not None and scales.grad is not None
            bend.prepare(means, means.grad, scales.grad, camera.centers)
        self._adam.step()
        if colors is not None and color_step is not None:
            colors[:, 0].addmm_(color_step, self._color_axes)
        if means is not None and bend:
            means.addcmul_(bend.moves(), self._bend_units)
        for name, bounds in self._bounds.items():
            if name in self._stages and self._stages[name] in stage:
                self._parameters[name].clamp_(*bounds)

    def is_finite(self) -> bool:
        return all(bool(parameter.isfinite().all()) for parameter in self._parameters.values())

    @profiled("export")
    def export(self, source: Splats, frame: Frame) -> Splats:
        """A copy in the frame of the input, `source`. Whatever did not change has the input's bits."""
        current, parents = self.splats(), self.anchor.parents
        result, world = source[parents], frame.leave(current)
        moved = parents.bincount()[parents] > 1
        for name in _GEOMETRY:
            changed = getattr(current, name) != getattr(self.anchor.splats, name)
            moved |= changed.reshape(len(current), -1).any(dim=1)
        for name in _GEOMETRY:
            getattr(result, name)[moved] = getattr(world, name)[moved]
        rows, rest = self._colored, self.anchor.sh_rest
        result.sh[rows, :1] = current.sh[rows]
        result.sh[rows, 1:] = 0.0 if rest is None else rest[rows]
        return result

    def state_dict(self) -> dict[str, Tensor]:
        """The anchor is part of it: a GPU sums in no fixed order, so it may not split the same way twice."""
        parts = {
            "anchor": self.anchor.splats.tensors(),
            "rows": {name: getattr(self.anchor, name) for name in ("shares", "parents", "reach")},
            "parameters": self._parameters,
            "adam": self._adam.state_dict(),
            "bend": {"facing": self._bend.facing} if self._bend else {},
        }
        return {
            f"{part}.{name}": tensor.detach().to("cpu", copy=True)
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def restored(self, state: dict[str, Tensor], anchors: Anchors) -> "Canvas":
        def part(prefix: str) -> dict[str, Tensor]:
            names = [name for name in state if name.startswith(prefix)]
            return {name.removeprefix(prefix): state[name].to(self.painted.device) for name in names}

        splats = self.anchor.splats.with_tensors(part("anchor."))
        anchor = replace(anchors.of(splats, **part("rows.")), splats=splats)
        canvas = Canvas(anchor, self._color_axes, self._settings)
        with torch.no_grad():
            for name, tensor in part("parameters.").items():
                canvas._parameters[name].copy_(tensor)
        moments = part("adam.")
        if canvas._bend and "bend.facing" in state:
            canvas._bend.facing.copy_(state["bend.facing"])
        else:  # A checkpoint of version 1 has no lattice.
            moments |= {
                name: zero for name, zero in canvas._adam.state_dict().items() if name.startswith("bend.")
            }
        canvas._adam.load_state_dict(moments)
        return canvas
