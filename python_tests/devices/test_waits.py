"""What a step waits for the GPU for. The host cannot queue the next kernels while it waits."""

import pytest

from gsst.gast.settings import Box
from gsst.gast.styles import Style
from gsst.io.capture import load_capture
from gsst.reconstruct.photos import PhotoStore
from gsst.reconstruct.settings import ReconstructSettings
from gsst.reconstruct.trainer import Reconstructor
from python_tests.devices.pretend_gpu import pretend_gpu
from python_tests.gast.scenes import painting, stylizer, wall
from python_tests.reconstruct.captures import speckled_wall, write_capture

TILE_LISTS = "_bin in rasterize_stages.py:_tile_lists"
IN_TWO_REGIONS = [Style(painting(), region=Box((-2, -2, -2), (0, 2, 2))), Style(painting(seed=1))]


def waits_in_a_round(job, waits, views):
    waits.clear()
    for _ in range(views):
        job.step()
    return list(waits)


@pytest.mark.parametrize(
    "options",
    [{}, {"preset": "paper"}, {"styles": IN_TWO_REGIONS, "keep_colors": True}],
    ids=["standard", "paper", "regions"],
)
def test_gast_waits_only_in_the_first_steps(random_vgg, options, monkeypatch):
    monkeypatch.setattr("gsst.gast.objective._CACHE_BYTES", {"cuda": 0})
    with pretend_gpu() as waits:
        job = stylizer(wall(sh_degree=1).to("cuda"), resolution=32, steps=6, vgg=random_vgg, **options)
        assert waits_in_a_round(job, waits, 3).count(TILE_LISTS) == 1
        assert waits_in_a_round(job, waits, 3) == []


@pytest.mark.parametrize("alpha", [False, True])
def test_reconstruction_waits_only_in_the_first_step_on_a_view(tmp_path, alpha):
    photos = PhotoStore(load_capture(write_capture(tmp_path, alpha=alpha)), 64, 1 << 20)
    with pretend_gpu() as waits:
        job = Reconstructor(photos, range(3), speckled_wall().to("cuda"), ReconstructSettings())
        assert waits_in_a_round(job, waits, 3).count(TILE_LISTS) == 3
        assert waits_in_a_round(job, waits, 3) == []
