"""The rasterizer as the compiled library alone offers it, which is what a LibTorch program sees."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gsst.ops import library
from python_tests.ops.dense_rasterizer import dense_rasterize
from python_tests.ops.rasterizer_scenes import convert, random_scene, through, with_covariances

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/cpp/render.cpp"

WITHOUT_THE_PACKAGE = """
import sys, torch
for path in sys.argv[2:]:
    torch.ops.load_library(path)

def attempt(name, recording, arguments):
    try:
        with torch.set_grad_enabled(recording):
            return getattr(torch.ops.gsst, name)(**arguments)
    except RuntimeError as error:
        return str(error)

torch.save([attempt(*call) for call in torch.load(sys.argv[1], weights_only=True)], sys.argv[1])
assert "gsst" not in sys.modules
"""


def test_the_example_builds_and_renders(tmp_path):
    folder = Path(torch.__file__).parent
    build = [os.environ.get("CXX", "c++"), "-std=c++20", EXAMPLE, "-isystem", folder / "include"]
    links = [f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-ltorch_cpu", "-lc10", "-ldl"]
    subprocess.run([*build, *links, "-o", tmp_path / "render"], check=True)
    subprocess.run([tmp_path / "render", library.folder / "_cpu.so", tmp_path / "ring.ppm"], check=True)

    angles = torch.arange(12) * torch.pi / 6
    means = torch.stack([angles.cos(), angles.sin(), torch.full([12], 4)], 1)
    gaussians = (means, torch.ones(12, 4), torch.full([12, 3], 0.15), torch.full([12], 0.9))
    camera = (torch.eye(4)[None], torch.tensor([[[150.0, 0, 80], [0, 150, 60], [0, 0, 1]]]), 160, 120)
    expected = dense_rasterize(*gaussians, (means / 2 + 0.5).clamp(0, 1), *camera, torch.full([3], 0.2))[0]
    assert np.abs(np.array(Image.open(tmp_path / "ring.ppm")) - 255 * expected[0].numpy()).max() < 1.5


def test_it_renders_as_python_does_and_refuses_a_gradient(backend, device, tmp_path):
    if backend == "emulator":
        pytest.skip("the operators call the same kernels as Python's")
    plain = convert(random_scene(count=30), lambda tensor: tensor.to(device))
    options = {"sh_degree": 0, "inverse_depth": True, "antialiased": True, "near": 1.0, "far": 3.5}
    rich = through("fisheye", with_covariances(plain)) | options | {"eps2d": 0.1, "radius_clip": 2.0}
    raw = plain | {"raw": True, "colors": plain["colors"][:, :1], "sh_rest": plain["colors"][:, 1:]}
    learning = plain | {"Ks": plain["Ks"].clone().requires_grad_()}
    calls = [("rasterize", True, raw), ("rasterize_with_details", True, rich), ("rasterize", False, learning)]
    refused = [("rasterize", True, learning), ("rasterize", True, plain | {"width": 0})]

    torch.save(calls + refused, tmp_path / "calls.pt")
    libraries = [library.folder / name for name in ("_cpu.so", "_cuda.so")[: 1 + (backend == "cuda")]]
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE, tmp_path / "calls.pt", *libraries], check=True)
    *results, no_gradient, no_width = torch.load(tmp_path / "calls.pt", weights_only=True)
    expected = [getattr(torch.ops.gsst, name)(**arguments) for name, _, arguments in calls]
    torch.testing.assert_close(results, expected, atol=0, rtol=0)
    assert "backward pass only in Python" in no_gradient and "width and height to be from 1" in no_width
