import pytest

from python_tests.networks.plain_vgg import save_random_vgg


@pytest.fixture(scope="session")
def random_vgg(tmp_path_factory):
    """A folder with a randomly initialised VGG-16, up to relu4_1."""
    return save_random_vgg(tmp_path_factory.mktemp("vgg"), ["relu4_1"])


@pytest.fixture
def empty_hub(tmp_path, monkeypatch):
    """An empty cache folder on a machine whose every request to the hub fails."""

    def unreachable(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.delenv("GSST_WEIGHTS", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    return tmp_path / "cache"
