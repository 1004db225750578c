"""`gsst render` and `gsst view`: from a scene's file to pictures of it."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from PIL import Image

from gsst.errors import GsstError
from gsst.io.images import save_png
from gsst.io.splats import find_splat_file, load
from gsst.jobs.viewpoints import resolve_views
from gsst.pictures.video import find_ffmpeg
from gsst.profiling import profiled
from gsst.run.atomic import atomic_path
from gsst.run.device import choose_device
from gsst.run.outputs import check_outputs
from gsst.scene.cameras import Cameras
from gsst.scene.paths import camera_path
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import spec_of
from gsst.viewer.frames import draw_frames, write_tour
from gsst.viewer.live import LiveView
from gsst.viewer.settings import RenderSettings, ServerSettings

_STILLS = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True, eq=False)
class ShownSpec:
    scene: Splats | Path
    viewpoints: ViewpointSettings
    before: Splats | Path | None = None
    cameras: Cameras | str | Path | None = None
    device: str | torch.device = "auto"


@dataclass(frozen=True, eq=False)
class RenderSpec:
    shown: ShownSpec
    output: Path
    settings: RenderSettings
    force: bool = False


@dataclass(frozen=True, eq=False)
class ViewSpec:
    shown: ShownSpec
    server: ServerSettings


def render_files(scene: Splats | str | Path, output: str | Path, **settings: Any) -> list[Path]:
    """Writes an .mp4 video, one .png or .jpg still, or a folder of stills, and returns the files.

    `settings` are named like the flags of `gsst render`. `before` may be `Splats`, and `cameras` `Cameras`.
    """
    return run_render(spec_of(RenderSpec, dict(settings, scene=scene, output=output)))


def view(scene: Splats | str | Path, **settings: Any) -> LiveView:
    """Serves the scene to the browser at the result's `url`, until its `close()`.

    `settings` are named like the flags of `gsst view`. `before` may be `Splats`, and `cameras` `Cameras`.
    """
    return run_view(spec_of(ViewSpec, dict(settings, scene=scene)))


def run_render(spec: RenderSpec) -> list[Path]:
    output, settings = spec.output, spec.settings
    kind = "" if output.is_dir() else output.suffix.lower()
    if kind not in ("", ".mp4", *_STILLS):
        raise GsstError(f"Cannot write {output}. Name an .mp4, a .png, a .jpg, or a folder for many stills.")
    inputs = [
        find_splat_file(each) for each in (spec.shown.scene, spec.shown.before) if isinstance(each, Path)
    ]
    # A SOG folder's pictures are the scene itself.
    inputs += [
        path for meta in inputs if meta and meta.suffix == ".json" for path in meta.parent.glob("*.webp")
    ]
    if kind == ".mp4":
        find_ffmpeg()
    files = [output] if kind else []
    check_outputs(files, inputs, force=spec.force)

    splats, original, views = _open(spec.shown)
    if kind == ".mp4":
        write_tour(splats, views, output, settings, original)
        return files
    if settings.path:
        views = camera_path(splats if original is None else original, views, settings.path, settings.frames)
    if not kind:
        files = [output / name for name in _still_names(views)]
        check_outputs(files, inputs, force=spec.force)
    elif settings.camera >= len(views):
        raise GsstError(f"There is no camera {settings.camera}: the last is {len(views) - 1}.")
    views = (views[settings.camera] if kind else views).resized(settings.resolution)
    for path, frame in zip(files, draw_frames(splats, views, settings, original), strict=True):
        _save_still(frame, path)
    return files


def run_view(spec: ViewSpec) -> LiveView:
    (splats, original, cameras), host, port = _open(spec.shown), spec.server.host, spec.server.port
    first, second = (
        each.name if isinstance(each, Path) else "" for each in (spec.shown.before, spec.shown.scene)
    )
    if original is None:
        live = LiveView(splats, cameras, host, port, names=(second, ""))
    else:
        live = LiveView(original, cameras, host, port, names=(first, second))
        live.update(splats)
    logging.getLogger("gsst").info(f"Open {live.url} in a browser.")
    return live


def _open(spec: ShownSpec) -> tuple[Splats, Splats | None, Cameras]:
    """Views come from the before scene if there is one: first its cameras, then the result's."""
    device = choose_device(spec.device)
    scene, before = (each if isinstance(each, Path) else None for each in (spec.scene, spec.before))

    def read(source: Splats | Path) -> Splats:
        if not len(splats := source if isinstance(source, Splats) else load(source)):
            raise GsstError(f"{source if isinstance(source, Path) else 'The scene'} holds no Gaussians.")
        return splats.to(device)

    splats = read(spec.scene)
    if spec.before is None:
        return splats, None, resolve_views(splats, spec.cameras, scene, spec.viewpoints).cameras
    original = read(spec.before)
    return splats, original, resolve_views(original, spec.cameras, before, spec.viewpoints, scene).cameras


def _still_names(views: Cameras) -> list[str]:
    """Numbered, so that none can replace another or a photo. A camera's name never leads elsewhere."""
    stems = [re.sub(r"[^\w.-]", "_", PureWindowsPath(name).stem)[:50] for name in views.names]
    digits = max(4, len(str(len(views) - 1)))
    return [f"{view:0{digits}}{'_' + stems[view] if stems else ''}.png" for view in range(len(views))]


@profiled("write still")
def _save_still(frame: Image.Image, path: Path) -> None:
    if path.suffix.lower() == ".png":
        save_png(frame, path)
        return
    with atomic_path(path) as temporary:
        frame.save(temporary, quality=95)
