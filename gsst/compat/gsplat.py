"""gsplat 1.5's `rasterization`. docs/compat.md lists every difference."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from gsst.compat.gsplat_meta import Meta, describe, gradient_taps
from gsst.ops.rasterize_stages import Arguments, Details, Layout, Projected, blend, project

__all__ = ["rasterization"]

_RENDER_MODES = ("RGB", "D", "ED", "RGB+D", "RGB+ED")
_MIN_ALPHA = 1e-10  # by which expected depth is divided
_MAX_SH_DEGREE = 4


def rasterization(
    means: Tensor,  # [..., N, 3]
    quats: Tensor | None,  # [..., N, 4]
    scales: Tensor | None,  # [..., N, 3]
    opacities: Tensor,  # [..., N]
    colors: Tensor,  # [..., (C,) N, D], or [..., (C,) N, K, 3] with sh_degree
    viewmats: Tensor,  # [..., C, 4, 4]
    Ks: Tensor,  # [..., C, 3, 3]
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,  # [..., C, D]
    render_mode: str = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: str = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: str = "pinhole",
    segmented: bool = False,
    covars: Tensor | None = None,  # [..., N, 3, 3]
    with_ut: bool = False,
    with_eval3d: bool = False,
    radial_coeffs: Tensor | None = None,
    tangential_coeffs: Tensor | None = None,
    thin_prism_coeffs: Tensor | None = None,
    ftheta_coeffs: Any = None,
    rolling_shutter: Any = None,
    viewmats_rs: Tensor | None = None,
) -> tuple[Tensor, Tensor, Meta]:
    """Returns colours [..., C, H, W, X], alphas [..., C, H, W, 1] and `meta`.

    `channel_chunk` and `segmented` tune gsplat's kernels and change no image, so they are not read.
    """
    unsupported = {
        "sparse_grad": sparse_grad,
        "distributed": distributed,
        "camera_model='ftheta'": camera_model == "ftheta",
        "with_ut": with_ut,
        "with_eval3d": with_eval3d,
        "radial_coeffs": radial_coeffs is not None,
        "tangential_coeffs": tangential_coeffs is not None,
        "thin_prism_coeffs": thin_prism_coeffs is not None,
        "ftheta_coeffs": ftheta_coeffs is not None,
        "rolling_shutter": rolling_shutter is not None and getattr(rolling_shutter, "name", "") != "GLOBAL",
        "viewmats_rs": viewmats_rs is not None,
    }
    if asked := [name for name, is_asked in unsupported.items() if is_asked]:
        raise NotImplementedError(f"gsst's rasterization does not support {', '.join(asked)}.")
    _require("render_mode", render_mode in _RENDER_MODES, f"one of {_RENDER_MODES}", render_mode)
    modes = ("classic", "antialiased")
    _require("rasterize_mode", rasterize_mode in modes, f"one of {modes}", rasterize_mode)
    _require("tile_size", tile_size > 0, "above zero", tile_size)
    _require("means", means.dim() >= 2, "of shape [..., N, 3]", list(means.shape))
    _require("viewmats", viewmats.dim() == means.dim() + 1, "of shape [..., C, 4, 4]", list(viewmats.shape))

    images_shape = viewmats.shape[:-2]
    if render_mode in ("D", "ED"):
        colors, sh_degree, backgrounds = means.new_empty(*means.shape[:-1], 0), None, None
    color_axes = colors.dim() - means.dim() - (sh_degree is not None)
    color_shape = "[..., (C,) N, D]" if sh_degree is None else "[..., (C,) N, K, 3], as sh_degree is given"
    _require("colors", color_axes in (0, 1), f"of shape {color_shape}", list(colors.shape))
    if backgrounds is not None and backgrounds.dim() > 1:
        shape = [*images_shape, colors.shape[-1]]
        _require(
            "backgrounds", list(backgrounds.shape) == shape, f"of shape {shape}", list(backgrounds.shape)
        )
        backgrounds = backgrounds.flatten(0, -2)
    if covars is not None:
        quats = scales = None
    given = Arguments(
        *(means, quats, scales, opacities, _whole_bands(colors, sh_degree), viewmats, Ks),
        width=int(width),
        height=int(height),
        background=backgrounds,
        sh_degree=sh_degree,
        antialiased=rasterize_mode == "antialiased",
        near=near_plane,
        covars=covars,
        far=far_plane,
        eps2d=eps2d,
        radius_clip=radius_clip,
        camera_model=camera_model,
    )

    parts = [
        project(part, Details.BOXES) for part in _single_scenes(given, per_camera_colors=color_axes == 1)
    ]
    projected = parts[0] if len(parts) == 1 else Projected(*map(torch.cat, zip(*parts, strict=True)))
    meta, rows = describe(projected, images_shape, packed, given.width, given.height, tile_size)
    centers, absolute = gradient_taps(meta["means2d"], rows, projected.centers.shape, absgrad)
    layout = Layout.SEPARATE if render_mode == "RGB" else Layout.JOINED
    rendered, _, alphas = blend(projected.records, given._replace(absgrad=absolute), centers, layout)
    alphas = alphas.unsqueeze(-1)
    if render_mode.endswith("ED"):
        channels, depth = rendered.split([rendered.shape[-1] - 1, 1], -1)
        rendered = torch.cat([channels, depth / alphas.clamp(min=_MIN_ALPHA)], -1)
    return rendered.unflatten(0, images_shape), alphas.unflatten(0, images_shape), meta


def _require(name: str, holds: bool, expected: str, got: object) -> None:
    if not holds:
        raise ValueError(f"rasterization: expected {name} to be {expected}, but got {got!r}")


def _whole_bands(colors: Tensor, sh_degree: int | None) -> Tensor:
    """gsplat takes any number of harmonics that is enough for the degree; the kernels take whole bands."""
    if sh_degree is None:
        return colors
    bands = [(degree + 1) ** 2 for degree in range(_MAX_SH_DEGREE + 1)]
    stored = colors.shape[-2]
    fits = 0 <= sh_degree <= _MAX_SH_DEGREE and bands[sh_degree] <= stored
    _require("sh_degree", fits, f"from 0 to {_MAX_SH_DEGREE}, and within {stored} harmonics", sh_degree)
    return colors if stored in bands else colors[..., : bands[sh_degree], :]


def _single_scenes(given: Arguments, per_camera_colors: bool) -> Iterator[Arguments]:
    """Calls with no batch axes, whose cameras all see the same colours, in the order of the images."""
    if given.means.dim() > 2:
        scene = ("means", "quats", "scales", "covars", "opacities", "colors", "viewmats", "Ks")
        for part in _unbound(given, scene):
            yield from _single_scenes(part, per_camera_colors)
    elif per_camera_colors:
        for part in _unbound(given, ("viewmats", "Ks", "colors")):
            yield part._replace(viewmats=part.viewmats[None], Ks=part.Ks[None])
    else:
        yield given


def _unbound(given: Arguments, names: tuple[str, ...]) -> Iterator[Arguments]:
    """One call for each index of the named tensors' first axis."""
    tensors = {name: tensor for name in names if (tensor := getattr(given, name)) is not None}
    count = len(tensors[names[0]])
    _require(names[0], count > 0, "a batch of at least one", count)
    for name, tensor in tensors.items():
        _require(name, len(tensor) == count, f"a batch of {count}, as {names[0]} is", len(tensor))
    for members in zip(*(tensor.unbind() for tensor in tensors.values()), strict=True):
        yield given._replace(**dict(zip(tensors, members, strict=True)))
