from pathlib import Path

import pytest
import torch

from gsst.networks import dino, hub, inception, vgg_weights
from gsst.ops.gpu import gpu_obstacle
from python_tests import emulator

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of golden values and real data that sits beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the golden values and real data in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def seeded():
    """No test's random inputs depend on the tests before it."""
    torch.manual_seed(0)


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["cpu", "emulator", "cuda"], default="cpu")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of the runs under sanitizers and at lower SIMD levels")
    if config.getoption("--backend") == "emulator":
        emulator.load()
    if config.getoption("--backend") == "cuda" and (obstacle := gpu_obstacle()):
        raise pytest.UsageError(f"--backend cuda cannot run: {obstacle}.")


def pytest_collection_modifyitems(config, items):
    """On another back end than the CPU, keep only the tests that ask which one it is."""
    if config.getoption("--backend") != "cpu":
        config.hook.pytest_deselected(items=[item for item in items if "backend" not in item.fixturenames])
        items[:] = [item for item in items if "backend" in item.fixturenames]


@pytest.fixture(scope="session")
def backend(request):
    """Which kernels the operators run in this process."""
    return request.config.getoption("--backend")


@pytest.fixture(scope="session")
def device(backend):
    """Where an operator test puts its tensors. The emulator runs the CUDA kernels on CPU tensors."""
    return torch.device("cuda" if backend == "cuda" else "cpu")


def skip_without(*models):
    """Skips where a pretrained model is neither cached nor to be downloaded."""
    try:
        for model in models:
            hub.locate(model)
    except hub.WeightsUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def real_weights():
    """The pretrained VGG-16 and Inception."""
    skip_without(vgg_weights.DEFAULT_MODEL, inception.DEFAULT_MODEL)


@pytest.fixture(scope="session")
def scoring_weights(real_weights):
    """Those and DINOv2: all that `gsst evaluate` needs."""
    skip_without(dino.DEFAULT_MODEL)
