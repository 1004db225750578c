"""What `help(torch.ops.gsst.NAME)` shows. An operator that is registered from C++ has no docstring."""

from inspect import cleandoc

import torch

DOCS = {
    "rasterize": """Renders Gaussians differentiably, to colour [C, H, W, D], depth and alpha [C, H, W].

    `means` [N, 3], `quats` [N, 4] wxyz, `scales` [N, 3], `opacities` [N], `colors` [N, D] or harmonics
    [N, K, 3], `viewmats` [C, 4, 4] from world to camera, and `Ks` [C, 3, 3] in pixels are as in gsplat. Depth
    is not divided by alpha. docs/rasterizer.md has the options and conventions.
    """,
    "rasterize_with_details": """As `rasterize`, and each Gaussian's radii, centre and depth on screen.""",
    "cosine_match": """The keys with the highest and the lowest cosine to each query, as two int64 [N].

    `queries` is [N, C] and `keys` [M, C]. `precision` is "exact", "half" or "int8". Ties go to the lowest
    index, and the N x M matrix is never stored.
    """,
    "voxel_fuse": """Fuses each voxel's points, to positions [G, 3], features [G, C] and rows [P].

    `points` is [P, 3] and `features` [P, C]. `logits` [P] weight the points within a voxel, as `weighting`
    says. A point that `mask` drops has row -1.
    """,
    "voxel_stats": """The mean and unbiased variance, [C] each, of the features that `voxel_fuse` gives.""",
    "canny": """The edges of an [H, W] image, exactly as `cv2.Canny(image, low, high)` finds them.

    uint8 gives 0 and 255, and float32 in 0..1 gives 0 and 1. There is no gradient.
    """,
    "l1_ssim": """(1 - ssim_weight) * L1 + ssim_weight * (1 - SSIM), differentiable in `image`.

    `image` is float32 [H, W, C] in 0..1. `target` is the same, or uint8.
    """,
    "adam_step": """One fused Adam step on a tensor and its moments, in place. See `gsst.ops.adam.Adam`.""",
}


def attach() -> None:
    for name, text in DOCS.items():
        operator = getattr(torch.ops.gsst, name)
        operator.__doc__ = f"{cleandoc(text)}\n\n{operator.default._schema}"
