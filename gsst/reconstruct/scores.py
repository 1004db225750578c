"""How well a splat reproduces photos."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from gsst.ops.ssim import ssim
from gsst.pictures.depth import color_depth, depth_limits
from gsst.pictures.sheets import contact_sheet
from gsst.profiling import profiled
from gsst.reconstruct.photos import PhotoStore, without_masked
from gsst.scene.render import render
from gsst.scene.splats import Splats
from gsst.scene.visibility import spread_indices


def _on_black(photo: Tensor, device: torch.device) -> Tensor:
    return photo[..., :3].to(device) / 255


@profiled("score")
def score(splats: Splats, photos: PhotoStore, views: Sequence[int], near: float) -> dict[str, Any]:
    """PSNR in dB and SSIM of each view, on black and without its masked pixels, and their means."""
    scores: list[dict[str, Any]] = []
    for view in views:
        camera, shot = photos.cameras[view], photos.shot(view)
        used = 1.0 if shot.mask is None else float(shot.mask.float().mean())
        if not used:
            continue
        image = render(splats, camera, near=near).color[0].clamp(0, 1)
        image, photo = without_masked(image, _on_black(shot.pixels, splats.device), shot.mask)
        psnr = -10 * ((image - photo).square().mean() / used).clamp(min=1e-10).log10()
        similarity = 1 - (1 - float(ssim(image, photo))) / used
        name = camera.names[0] if camera.names else str(view)
        scores.append({"name": name, "psnr": float(psnr), "ssim": similarity})
    if not scores:
        return {}
    return {key: mean(each[key] for each in scores) for key in ("psnr", "ssim")} | {"views": scores}


@profiled("pictures")
def comparison_sheet(splats: Splats, photos: PhotoStore, views: Sequence[int], near: float) -> Image.Image:
    """For up to three of the views, a row: the photo, the render and its depth."""
    pictures = []
    for index in spread_indices(len(views), 3):
        rendering = render(splats, photos.cameras[views[index]], near=near)
        depth = color_depth(rendering, depth_limits([rendering]))[0]
        pictures += [_on_black(photos[views[index]], splats.device), rendering.color[0], depth]
    cell = photos.cameras[views[0]].resized(min(756, max(photos.cameras.sizes[views[0]]))).sizes[0]
    return contact_sheet(pictures, ["photo", "render", "depth"] * (len(pictures) // 3), columns=3, cell=cell)
