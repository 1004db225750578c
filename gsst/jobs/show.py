"""`gsst.render_files` and `gsst.view`: from a scene's file to pictures of it."""

import logging
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image

from gsst.errors import GsstError
from gsst.io.images import save_png
from gsst.io.splats import find_splat_file, load
from gsst.jobs.viewpoints import Views, resolve_views
from gsst.pictures.video import find_ffmpeg
from gsst.profiling import profiled
from gsst.run.atomic import atomic_path
from gsst.run.device import choose_device
from gsst.run.outputs import check_outputs
from gsst.scene.cameras import Cameras
from gsst.scene.paths import camera_path
from gsst.scene.settings import ViewpointSettings
from gsst.scene.splats import Splats
from gsst.settings import names_of, pick, refuse_unknown
from gsst.viewer.frames import draw_frames, write_tour
from gsst.viewer.live import LiveView
from gsst.viewer.settings import RenderSettings, ServerSettings

Scene = Splats | str | Path

_STILLS = (".png", ".jpg", ".jpeg")


def render_files(
    scene: Scene,
    output: str | Path,
    *,
    before: Scene | None = None,
    cameras: Cameras | str | Path | None = None,
    device: str = "auto",
    force: bool = False,
    **settings: Any,
) -> list[Path]:
    """Writes an .mp4 video, one .png or .jpg still, or a folder of stills, and returns the files.

    `before` is drawn beside the scene. `settings` are the fields of RenderSettings and ViewpointSettings.
    """
    refuse_unknown(settings, names_of(RenderSettings, ViewpointSettings))
    chosen, output = RenderSettings(**pick(RenderSettings, settings)), Path(output)
    kind = "" if output.is_dir() else output.suffix.lower()
    if kind not in ("", ".mp4", *_STILLS):
        raise GsstError(f"Cannot write {output}. Name an .mp4, a .png, a .jpg, or a folder for many stills.")
    inputs = [find_splat_file(Path(each)) for each in (scene, before) if isinstance(each, str | Path)]
    # A SOG folder's pictures are the scene itself.
    inputs += [
        path for meta in inputs if meta and meta.suffix == ".json" for path in meta.parent.glob("*.webp")
    ]
    if kind == ".mp4":
        find_ffmpeg()
    if kind:
        check_outputs([output], inputs, force=force)

    splats, original, found = _open(scene, before, cameras, device, settings)
    views = found.cameras
    if kind == ".mp4":
        write_tour(splats, views, output, chosen, original)
        return [output]
    if chosen.path:
        views = camera_path(splats if original is None else original, views, chosen.path, chosen.frames)
    if kind:
        if chosen.camera >= len(views):
            raise GsstError(f"There is no camera {chosen.camera}: the last is {len(views) - 1}.")
        views, files = views[chosen.camera], [output]
    else:
        files = [output / name for name in _still_names(views)]
        check_outputs(files, inputs, force=force)
    for path, frame in zip(
        files, draw_frames(splats, views.resized(chosen.resolution), chosen, original), strict=True
    ):
        _save_still(frame, path)
    return files


def view(
    scene: Scene,
    *,
    before: Scene | None = None,
    cameras: Cameras | str | Path | None = None,
    device: str = "auto",
    **settings: Any,
) -> LiveView:
    """Serves the scene to the browser at the result's `url`, until its `close()`.

    `settings` are the fields of ServerSettings and ViewpointSettings.
    """
    refuse_unknown(settings, names_of(ServerSettings, ViewpointSettings))
    server = ServerSettings(**pick(ServerSettings, settings))
    splats, original, found = _open(scene, before, cameras, device, settings)
    first, second = (each.name if (each := _path(source)) else "" for source in (before, scene))
    if original is None:
        live = LiveView(splats, found.cameras, server.host, server.port, names=(second, ""))
    else:
        live = LiveView(original, found.cameras, server.host, server.port, names=(first, second))
        live.update(splats)
    logging.getLogger("gsst").info(f"Open {live.url} in a browser.")
    return live


def _path(source: Scene | None) -> Path | None:
    return Path(source) if isinstance(source, str | Path) else None


def _open(
    scene: Scene,
    before: Scene | None,
    cameras: Cameras | str | Path | None,
    device: str,
    settings: dict[str, Any],
) -> tuple[Splats, Splats | None, Views]:
    """Views come from the before scene if there is one: that is the one with its cameras beside it."""
    target, viewpoints = choose_device(device), ViewpointSettings(**pick(ViewpointSettings, settings))

    def read(source: Scene) -> Splats:
        splats = source if isinstance(source, Splats) else load(source)
        if not len(splats):
            raise GsstError(f"{_path(source) or 'The scene'} holds no Gaussians.")
        return splats.to(target)

    splats = read(scene)
    if before is None:
        return splats, None, resolve_views(splats, cameras, _path(scene), viewpoints)
    original = read(before)
    return splats, original, resolve_views(original, cameras, _path(before), viewpoints)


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
