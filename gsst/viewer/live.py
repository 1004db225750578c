"""Scenes in the browser.

The page sends its camera and gets pictures from gsst's own rasterizer, so it shows exactly what is saved,
harmonics included, and a scene of any size opens at once.
"""

import logging
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gsst.pictures.depth import color_depth, depth_limits
from gsst.pictures.sheets import to_image
from gsst.scene.cameras import Cameras
from gsst.scene.paths import Rig, look_at
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.visibility import depth_range
from gsst.viewer.server import server_url, start_server, stop_server
from gsst.viewer.settings import ServerSettings

_SHARP_SIDE = 1920  # pixels on the long side once the camera rests
_QUICK_SECONDS = 0.05  # for a frame while it moves
_REST_SECONDS = 0.2
_PAGE_DEPTH = 3.0  # the scene's median depth in the page's units, which is what its controls are tuned for


@dataclass
class _Page:
    """One open browser tab."""

    client: Any
    pose: tuple = ()  # of the last frame sent
    content: tuple = ()
    sharp: bool = False
    moved: float = 0.0


class LiveView:
    """Serves `before`, and beside it whatever `update` was last given, until it is closed."""

    def __init__(
        self,
        before: Splats,
        cameras: Cameras,
        host: str = ServerSettings.host,
        port: int = ServerSettings.port,
        *,
        names: tuple[str, str] = ("", ""),
    ) -> None:
        self._before, self._after, self._version = before, before, 0
        self._range, self._rig = depth_range(before, cameras), Rig.of(cameras)
        self._limits = depth_limits([render(before, cameras[0].resized(160), near=self._range.near)])
        self._unit = self._range.median / _PAGE_DEPTH
        self._quick_side = 480.0
        self._wake, self._closed = threading.Event(), threading.Event()

        self._server = start_server(ServerSettings(host, port))
        self.url = server_url(self._server)
        self._place_camera(cameras)
        self._add_controls(names)
        self._server.on_client_connect(self._greet)
        self._painter = threading.Thread(target=self._paint, name="gsst view", daemon=True)
        self._painter.start()

    @property
    def watched(self) -> bool:
        """Whether any page is open. Nothing is rendered while none is."""
        return bool(self._server.get_clients())

    def update(self, splats: Splats, status: str = "") -> None:
        """Shows `splats` as the after scene. It is not copied, so it must not change afterwards."""
        self._after = splats
        self._version += 1
        self._switch.visible = True
        self._status.value, self._status.visible = _printable(status), bool(status)
        self._wake.set()

    def follow(self, job: Any) -> None:
        """Shows a stepping job's scene so far, if anyone is looking."""
        if self.watched:
            self.update(job.splats, f"Step {job.steps_done} of {job.total_steps}")

    def wait(self) -> None:
        """Returns at Ctrl-C."""
        with suppress(KeyboardInterrupt):
            self._closed.wait()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._painter.join()
        stop_server(self._server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _place_camera(self, cameras: Cameras) -> None:
        """The page's origin is the first camera, so that it works alike for scenes of any size and place."""
        forward, initial = self._rig.axes[0, 2], self._server.initial_camera
        focus = self._rig.focus(self._range.median)
        distance = (focus - self._rig.eyes[0]) @ forward if self._rig.share_facing(focus) > 0.6 else 0
        self._server.scene.set_up_direction(tuple(self._rig.up.tolist()))
        initial.position = (0.0, 0.0, 0.0)
        initial.look_at = (forward * (distance / self._unit or _PAGE_DEPTH)).numpy()
        initial.up = self._rig.up.numpy()
        initial.fov = 2 * math.atan(cameras.sizes[0][1] / 2 / cameras.Ks[0, 1, 1].item())

    def _add_controls(self, names: tuple[str, str]) -> None:
        gui = self._server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        # File names go in text boxes, which unlike viser's labels and notes are never read as markup.
        for label, name in zip(("Before", "After") if names[1] else ("Scene", ""), names, strict=True):
            gui.add_text(label, _printable(name), disabled=True, visible=bool(name))
        self._status = gui.add_text("Run", "", disabled=True, visible=False)
        self._switch = gui.add_dropdown("Show", ("After", "Before", "Split"), visible=False)
        self._split = gui.add_slider("Split at", 0.0, 1.0, 0.01, 0.5, visible=False)
        self._depth = gui.add_checkbox("Depth", False)
        for control in (self._switch, self._split, self._depth):
            control.on_update(self._control_changed)

    def _control_changed(self, _event: object) -> None:
        self._split.visible = self._switch.value == "Split"
        self._wake.set()

    def _greet(self, client: Any) -> None:
        client.camera.on_update(lambda _camera: self._wake.set())
        self._wake.set()

    def _paint(self) -> None:
        pages: dict[int, _Page] = {}
        while not self._closed.is_set():
            self._wake.wait(None if all(page.sharp for page in pages.values()) else _REST_SECONDS)
            self._wake.clear()
            pages = {key: pages.get(key) or _Page(each) for key, each in self._server.get_clients().items()}
            for page in pages.values():
                try:
                    self._refresh(page)
                except Exception as error:  # a run must outlive its view
                    page.sharp = True
                    logging.getLogger("gsst").warning(f"The view could not draw a frame: {error}")

    def _refresh(self, page: _Page) -> None:
        """Small frames while the camera moves, and a sharp one when it rests."""
        camera, started = page.client.camera, time.monotonic()
        pose = (*camera.position, *camera.look_at, camera.fov, camera.image_width, camera.image_height)
        content = (self._version, self._switch.value, self._split.value, self._depth.value)
        if pose != page.pose:
            page.moved = started
        sharp = started - page.moved >= _REST_SECONDS
        if (pose, content, sharp) == (page.pose, page.content, page.sharp):
            return
        page.pose, page.content, page.sharp = pose, content, sharp

        size = (max(1, camera.image_width), max(1, camera.image_height))
        eye, target = (
            self._rig.eyes[0] + self._unit * torch.tensor(at) for at in (camera.position, camera.look_at)
        )
        view = look_at(
            eye[None], target, torch.tensor(camera.up_direction), size[1] / 2 / math.tan(camera.fov / 2), size
        )
        frame = to_image(
            self._draw(view.resized(min(max(size), _SHARP_SIDE if sharp else int(self._quick_side))))
        )
        page.client.scene.set_background_image(np.asarray(frame), "jpeg", jpeg_quality=92 if sharp else 75)
        if not sharp:
            speed = _QUICK_SECONDS / max(time.monotonic() - started, 1e-3)
            self._quick_side = min(max(self._quick_side * speed**0.25, 320), _SHARP_SIDE)

    @torch.no_grad()
    def _draw(self, view: Cameras) -> Tensor:
        def picture(splats: Splats) -> Tensor:
            rendering = render(splats, view, near=self._range.near)
            return (color_depth(rendering, self._limits) if self._depth.value else rendering.color)[0].cpu()

        if self._switch.value != "Split":
            return picture(self._before if self._switch.value == "Before" else self._after)
        frame, edge = picture(self._after), round(self._split.value * view.sizes[0][0])
        frame[:, :edge] = picture(self._before)[:, :edge]
        frame[:, edge : edge + 1] = 1
        return frame


def _printable(text: str) -> str:
    """A file name may hold bytes that are not UTF-8, which the page's messages cannot carry."""
    return text.encode(errors="replace").decode()
