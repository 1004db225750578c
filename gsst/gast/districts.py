"""A large place is painted in districts that take turns, so that a step costs no more than in a small one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from gsst.gast.anchor import Anchor, Anchors
from gsst.gast.canvas import Canvas
from gsst.gast.frame import MEDIAN_DEPTH
from gsst.gast.objective import Objective
from gsst.gast.settings import GastSettings
from gsst.gast.shots import Shot, Tiles
from gsst.gast.views import Survey, View
from gsst.scene.cameras import Cameras
from gsst.scene.splats import Splats

_AREA = 3.0  # of a district, in views
_LEAST_DISTRICTS = 3
_LEAST_VIEWS = 4  # of a district
_TURN = 8  # steps
_FARTHEST = 2.0  # A district leaves out what it sees from so many times as far as the closest view does.
_MARGIN = 0.15  # of a view, on each side


@dataclass(frozen=True)
class Makers:
    """How a run makes the parts of a step, for some of its Gaussians and views."""

    canvas: Callable[[Anchor], Canvas]
    objective: Callable[[Anchor], Objective]
    tiles: Callable[[list[View], GastSettings], Tiles]


@dataclass
class _District:
    rows: Tensor  # of the whole canvas
    canvas: Canvas
    objective: Objective
    tiles: Tiles


class Districts:
    """Neighbours overlap. Each has its own optimiser, and they share paint through the whole canvas."""

    def __init__(
        self,
        canvas: Canvas,
        anchors: Anchors,
        found: Survey,
        cameras: Cameras,
        settings: GastSettings,
        make: Makers,
    ) -> None:
        self._canvas, self._anchors, self._make = canvas, anchors, make
        self._districts: list[_District] = []
        self._open: _District | None = None
        count = min(round(found.area / _AREA), len(found.views) // _LEAST_VIEWS, settings.steps // _TURN)
        if count < _LEAST_DISTRICTS or not settings.zoom:
            return
        ahead = cameras.centers + MEDIAN_DEPTH * cameras.viewmats[:, 2, :3]
        own = replace(settings, steps=_TURN * -(-settings.steps // (count * _TURN)))
        for views in _groups(found.views, ahead.cpu(), count):
            near = _near(
                anchors.whole.splats, found.sightings.widths, cameras[[view.index for view in views]]
            )
            rows = near[canvas.anchor.parents].nonzero()[:, 0]
            parts = make.canvas(_part(canvas.anchor, rows)), make.objective(_part(anchors.whole, near))
            self._districts.append(_District(rows, *parts, make.tiles(views, own)))

    def __bool__(self) -> bool:
        return bool(self._districts)

    def at(self, step: int) -> tuple[Canvas, Objective, Shot]:
        turn, within = divmod(step, _TURN)
        lap, index = divmod(turn, len(self._districts))
        district = self._districts[index]
        if district is not self._open:
            self.gather()
            for own, shared in _pairs(district.canvas, self._canvas):
                own.copy_(shared[district.rows])
            self._open = district
        return district.canvas, district.objective, district.tiles[lap * _TURN + within]

    def gather(self) -> None:
        """Brings the whole canvas up to date."""
        if self._open:
            for own, shared in _pairs(self._open.canvas, self._canvas):
                shared[self._open.rows] = own

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"district{index}.{name}": tensor
            for index, district in enumerate(self._districts)
            for name, tensor in {"canvas_rows": district.rows.cpu(), **district.canvas.state_dict()}.items()
        }

    def load_state_dict(self, state: dict[str, Tensor], canvas: Canvas) -> None:
        """`canvas` is the whole one, restored. It may be split otherwise than the one that it replaces."""
        for index, district in enumerate(self._districts):
            prefix = f"district{index}."
            own = {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
            if own:
                district.rows = own["canvas_rows"].to(district.rows.device)
                district.canvas = district.canvas.restored(own, self._anchors)
            else:
                district.rows = torch.isin(canvas.anchor.parents, district.canvas.anchor.parents).nonzero()[
                    :, 0
                ]
                district.canvas = self._make.canvas(_part(canvas.anchor, district.rows))
        self._canvas, self._open = canvas, None


def _groups(views: Sequence[View], places: Tensor, count: int) -> list[list[View]]:
    """`count` compact groups with about as many views in each. `places` [C, 3] are where the cameras look."""
    if count == 1:
        return [list(views)]
    own = places[[view.index for view in views]]
    ordered = [views[row] for row in own[:, own.var(dim=0).argmax()].argsort(stable=True).tolist()]
    cut = len(views) * (count // 2) // count
    return _groups(ordered[:cut], places, count // 2) + _groups(ordered[cut:], places, count - count // 2)


def _near(splats: Splats, widths: Tensor, cameras: Cameras) -> Tensor:
    """[N] what reaches into some view's frame, and is not seen far better from elsewhere."""
    near, radii = torch.zeros_like(widths, dtype=torch.bool), 2 * splats.log_scales.amax(dim=1).exp()
    for viewmat, K, size in zip(cameras.viewmats, cameras.Ks, cameras.sizes, strict=True):
        points, half = torch.addmm(viewmat[:3, 3], splats.means, viewmat[:3, :3].T), K.new_tensor(size) / 2
        depths = points[:, 2:]
        off_center = ((points @ K.T)[:, :2] - half * depths).abs() - K[0, 0] * radii[:, None]
        inside = (off_center < (1 + 2 * _MARGIN) * half * depths).all(dim=1)
        near |= inside & (depths[:, 0] * max(size) / K[0, 0] < _FARTHEST * widths)
    return near


def _part(anchor: Anchor, rows: Tensor) -> Anchor:
    columns = {field.name: getattr(anchor, field.name) for field in fields(anchor)}
    return replace(anchor, **{name: column[rows] for name, column in columns.items() if column is not None})


def _pairs(part: Canvas, whole: Canvas) -> list[tuple[Tensor, Tensor]]:
    """The same parameter of each. These are the canvases' own tensors, so writing to one paints it."""
    return list(zip(part.splats().tensors().values(), whole.splats().tensors().values(), strict=True))
