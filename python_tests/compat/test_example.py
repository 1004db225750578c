"""A short run of the example that trains with gsplat's strategy."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/train_with_gsplat_strategy.py"


def test_it_grows_fern_and_fits_photos_that_it_did_not_see(shared):
    if not (find_spec("gsplat") and find_spec("pycolmap")):
        pytest.skip("needs gsplat and pycolmap, which tools/test installs")
    command = [sys.executable, EXAMPLE, shared / "data/scenes/fern", "--steps", "300", "--width", "126"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after, decibels, photos = map(float, re.findall(r"\d+(?:\.\d+)?", done.stdout))
    assert after > 2 * before and decibels > 24 and photos == 3
