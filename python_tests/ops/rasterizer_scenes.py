"""Seeded inputs for the rasterizer's tests, as keyword arguments."""

import torch

from python_tests.ops.dense_rasterizer import covariances, rotations

OUTPUTS = ("color", "depth", "alpha", "radii", "centers", "depths")


def random_scene(seed=0, count=60, cameras=2, width=41, height=35, colors=(4, 3), dtype=torch.float32):
    """Thin and round, faint and opaque Gaussians, some behind or far beside off-centre cameras."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=dtype)

    viewmats = torch.eye(4, dtype=dtype).repeat(cameras, 1, 1)
    viewmats[:, :3, :3] = rotations(torch.tensor([1, 0, 0, 0]) + 0.12 * normal(cameras, 4))
    viewmats[:, :3, 3] = torch.tensor([0, 0, 2.5]) + 0.2 * normal(cameras, 3)
    Ks = torch.tensor([[width, 0, 0.4 * width], [0, 0.9 * width, 0.6 * height], [0, 0, 1]], dtype=dtype)
    channels = colors[-1]
    return {
        "means": normal(count, 3) * torch.tensor([0.8, 0.8, 1.2]),
        "quats": normal(count, 4),
        "scales": (0.9 * normal(count, 3) - 2.2).exp(),
        # Two samples clamped to 0.99 leave 1e-4 exactly, where rounding decides whether the pixel stops.
        "opacities": 0.98 * (3 * normal(count) + 1).sigmoid(),
        "colors": 0.7 * normal(count, *colors),
        "viewmats": viewmats,
        "Ks": Ks.repeat(cameras, 1, 1),
        "width": width,
        "height": height,
        "background": normal(channels),
        "screen_offsets": 0.5 * normal(cameras, count, 2),
    }


def with_covariances(scene):
    """The same Gaussians, with [N, 3, 3] covariances in place of quaternions and scales."""
    return scene | {"quats": None, "scales": None, "covars": covariances(scene["quats"], scene["scales"])}


def through(camera_model, scene):
    """The scene through a lens that takes in about as much of it as the pinhole did, or more."""
    Ks = scene["Ks"].clone()
    Ks[..., [0, 1], [0, 1]] *= {"pinhole": 1, "ortho": 0.35, "fisheye": 0.4}[camera_model]
    return scene | {"Ks": Ks, "camera_model": camera_model}


def plain_Ks(Ks):
    """The same intrinsics, as a function of the focal lengths and the principal point alone."""
    return Ks.where(Ks.new_tensor([[1, 0, 1], [0, 1, 1], [0, 0, 0]]) > 0, Ks.detach())


def convert(scene, change):
    return {name: change(value) if torch.is_tensor(value) else value for name, value in scene.items()}


def images_and_gradients(rasterize, scene, device="cpu", dtype=None, wanted=None):
    """The outputs and the gradients of a fixed random sum of them, by name, as CPU doubles."""
    scene = convert(scene, lambda tensor: tensor.detach().to(device, dtype))
    leaves = {
        name: value.requires_grad_()
        for name, value in scene.items()
        if torch.is_tensor(value) and (wanted is None or name in wanted)
    }
    images = rasterize(**scene)
    generator = torch.Generator().manual_seed(1)
    loss = sum((image * torch.randn(image.shape, generator=generator).to(image)).sum() for image in images)
    gradients = torch.autograd.grad(loss, list(leaves.values()))
    named = zip([*OUTPUTS[: len(images)], *leaves], [*images, *gradients], strict=True)
    return {name: value.detach().cpu().double() for name, value in named}


def assert_agree(actual, expected, tolerance):
    errors = {name: relative_error(value, expected[name]) for name, value in actual.items()}
    assert all(error < tolerance for error in errors.values()), errors


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm().clamp(min=1e-30))
