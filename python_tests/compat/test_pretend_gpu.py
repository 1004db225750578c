"""Both interfaces keep their tensors on the device that they were given."""

import pytest
import torch

from gsst.compat.diff_gaussian_rasterization import GaussianRasterizer
from gsst.compat.gsplat import rasterization
from python_tests.compat.test_diff_gaussian_rasterization import inria_scene, settings_for
from python_tests.compat.test_gsplat import gsplat_scene, learning
from python_tests.devices.pretend_gpu import pretend_gpu


@pytest.mark.parametrize("packed", [False, True])
def test_gsplats_interface(packed):
    scene = gsplat_scene()
    with pretend_gpu():
        scene = learning(scene, "cuda")
        color, alpha, meta = rasterization(**scene, packed=packed, absgrad=True, render_mode="RGB+ED")
        color.sum().backward()
        tensors = [color, alpha, meta["means2d"].absgrad, *filter(torch.is_tensor, meta.values())]
        assert len(tensors) > 10 and all(tensor.is_cuda for tensor in tensors)


@pytest.mark.parametrize("learnt", [False, True])
def test_inrias_interface(learnt):
    scene = inria_scene()
    settings = settings_for(scene["viewmats"][0], scene["Ks"][0], scene["background"], antialiasing=True)
    with pretend_gpu():
        scene = learning(scene, "cuda")
        names = ("bg", "viewmatrix", "projmatrix", "campos")
        moved = {name: getattr(settings, name).cuda().requires_grad_(learnt) for name in names}
        gaussians = (scene[name] for name in ("means", "screen_offsets", "opacities", "colors"))
        rasterizer = GaussianRasterizer(settings._replace(**moved))
        results = rasterizer(*gaussians, scales=scene["scales"], rotations=scene["quats"])
        results[0].sum().backward()
        assert all(tensor.is_cuda for tensor in (*results, scene["screen_offsets"].grad))
