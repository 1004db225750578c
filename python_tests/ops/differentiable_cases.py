"""Each differentiable operator as a scalar function of a few tensors, beside a plain PyTorch model of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load

from gsst.networks.vgg import Vgg16
from gsst.ops.gcfm import gcfm_loss
from gsst.ops.match import prepare_keys
from gsst.ops.rasterize import rasterize
from gsst.ops.rotary import normalize_and_rotate
from gsst.ops.voxel import group_voxels
from python_tests.networks.plain_vgg import plain_maps, save_random_vgg
from python_tests.ops import test_gcfm, test_rotary, test_ssim, test_vgg_layers, test_voxel
from python_tests.ops.dense_rasterizer import dense_rasterize, dense_rasterize_with_details
from python_tests.ops.rasterizer_scenes import random_scene, through, with_covariances

ops = torch.ops.gsst


@dataclass
class Case:
    ours: Callable
    model: Callable
    inputs: tuple

    def loss(self, *inputs):
        return energy(self.ours(*inputs))

    def model_loss(self, *inputs):
        return energy(self.model(*inputs))


def energy(outputs):
    """Not linear, so that second derivatives have terms both through the outputs and past them."""
    outputs = [outputs] if torch.is_tensor(outputs) else outputs
    return sum((1.3 * output.double() + 0.4).sin().sum() for output in outputs if output.is_floating_point())


def rendering(function):
    scene = random_scene(count=8, cameras=1, width=9, height=7)
    tensors = tuple(value for value in scene.values() if torch.is_tensor(value))

    def render(function, *inputs):
        return function(*inputs[:7], 9, 7, *inputs[7:])

    return Case(partial(render, function), partial(render, dense_rasterize), tensors)


def detailed_rendering():
    scene = through("fisheye", with_covariances(random_scene(count=8, cameras=1, width=9, height=7)))
    # Round enough to stay positive in half precision, and when each element is changed alone.
    scene |= {"covars": scene["covars"] + 0.05 * torch.eye(3), "background": scene["background"][None]}
    names = ("means", "covars", "Ks", "screen_offsets", "background")

    def render(function, *inputs):
        return function(**scene | dict(zip(names, inputs, strict=True)), far=4.0, eps2d=0.1)

    ours, model = (partial(render, run) for run in (ops.rasterize_with_details, dense_rasterize_with_details))
    return Case(ours, model, tuple(scene[name] for name in names))


def photometric(function):
    image, target = test_ssim.pair((6, 5, 2))
    model = partial(test_ssim.dense_loss, target=target / 255, ssim_weight=0.2)
    return Case(lambda image: function(image, target), model, (image,))


def matching():
    maps, keys = (test_gcfm.random_maps(rows, rows, "cpu", widths=(4, 3)) for rows in (5, 6))
    prepared, weights = prepare_keys(keys), torch.arange(5.0)
    return Case(
        lambda *maps: gcfm_loss(maps, prepared, weights=weights),
        lambda *maps: test_gcfm.dense_loss(maps, keys, weights=weights),
        tuple(maps),
    )


def voxels(function, model):
    points, features, logits = test_voxel.make("cpu", count=20, channels=2, spread=0.15)
    # Near the middles of their voxels, so that a small change moves no point to another.
    points = (points / test_voxel.SIZE).round() * test_voxel.SIZE + 0.1 * points
    ours, model = (lambda *inputs, run=run: run(*inputs, test_voxel.SIZE) for run in (function, model))
    return Case(ours, model, (points, features, logits))


def fuse_after_grouping(points, features, logits, size):
    return group_voxels(points, logits, size).fuse(points, features)


def rotation():
    heads, norm, angles, _ = test_rotary.make("cpu", torch.float32, heads=1)
    norm.requires_grad_(False)

    def ours(heads, angles):
        return normalize_and_rotate(heads, norm, torch.stack([angles.cos(), angles.sin()]))

    return Case(
        ours, lambda heads, angles: test_rotary.with_complex_numbers(heads, norm, angles), (heads, angles)
    )


def activation():
    return Case(
        lambda values, bias: ops._activate(values, bias.float(), True, False),
        lambda values, bias: test_vgg_layers.relu_and_pool(values + bias, True),
        (test_vgg_layers.random(4, 5, 8), test_vgg_layers.random(8, seed=1)),
    )


@cache
def small_vgg(dtype):
    layers = ("relu1_2", "relu2_1")
    with TemporaryDirectory() as folder:
        weights = load((save_random_vgg(Path(folder), layers) / "model.safetensors").read_bytes())
        return Vgg16("cpu", folder, layers, dtype), partial(plain_maps, weights, layers=layers)


def network():
    ours, model = small_vgg(torch.float32)
    return Case(
        lambda image: ours(image.float()), lambda image: model(image.double()), (torch.rand(4, 5, 3),)
    )


CASES = {
    "rasterize": partial(rendering, ops.rasterize),
    "rasterize wrapper": partial(rendering, rasterize),
    "rasterize_with_details": detailed_rendering,
    "l1_ssim": partial(photometric, ops.l1_ssim),
    "gcfm_loss": matching,
    "voxel_fuse": partial(voxels, ops.voxel_fuse, test_voxel.dense_fuse),
    "voxel_fuse wrapper": partial(voxels, fuse_after_grouping, test_voxel.dense_fuse),
    "voxel_stats": partial(voxels, ops.voxel_stats, test_voxel.dense_stats),
    "rotary": rotation,
    "activate": activation,
    "vgg": network,
}
