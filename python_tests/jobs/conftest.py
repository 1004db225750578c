import pytest

from gsst.io.cameras import save_cameras
from gsst.io.images import save_png
from gsst.io.splats import save
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.networks.conftest import random_vgg  # noqa: F401
from python_tests.training.conftest import made  # noqa: F401


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder: in/wall.ply with its cameras, and the styles red.png and blue.png."""
    monkeypatch.chdir(tmp_path)
    save(wall(), tmp_path / "in/wall.ply")
    save_cameras(cameras(), tmp_path / "in/cameras.json")
    save_png(painting(), tmp_path / "red.png")
    save_png(painting((0.2, 0.3, 0.8), seed=1), tmp_path / "blue.png")
    return tmp_path


@pytest.fixture
def quick(random_vgg):  # noqa: F811
    """Settings for a run of a few small steps that needs no download."""
    rounds = {"steps": 4, "color_steps": 1, "geometry_steps": 1}
    return {"resolution": 64, "vgg": random_vgg, "style_depth": "relief", "device": "cpu", **rounds}


@pytest.fixture
def command(here, quick):
    """The arguments of `gsst-stylize` for the wall in red. A keyword changes a flag, and None drops it."""

    def arguments(*more, **changes):
        flags = {"scene": "in/wall.ply", "style": "red.png", "output": "out/a.ply", **quick, **changes}
        given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
        return [*given, *more]

    return arguments
