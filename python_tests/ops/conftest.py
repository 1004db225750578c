import pytest


@pytest.fixture
def needs_doubles(backend):
    if backend != "cpu":
        pytest.skip("float64 runs on the CPU kernels only")
