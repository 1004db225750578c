import pytest

from python_tests.devices.pretend_gpu import pretend_gpu
from python_tests.jobs.conftest import command, here, quick  # noqa: F401
from python_tests.networks.conftest import random_vgg  # noqa: F401
from python_tests.stylos.conftest import tiny_checkpoint  # noqa: F401
from python_tests.training.conftest import made  # noqa: F401


@pytest.fixture
def gpu(backend, request):
    """Makes cuda:0 usable: the real one with `--backend cuda`, else a pretend one."""
    if backend == "cuda":
        yield
        return
    with pretend_gpu(getattr(request, "param", (9, 0))):
        yield
