"""What tools/test calls."""

import subprocess
import sys

from tools.floors import floors
from tools.skipped import summary


def test_every_dependency_has_a_floor_to_install():
    assert {"typer==0.19.0", "viser==1.0.18", "pycolmap==3.13.0"} < set(floors())


def test_skips_are_counted_by_reason(tmp_path):
    (tmp_path / "test_whole.py").write_text(
        "import pytest\npytest.skip('needs a GPU', allow_module_level=True)"
    )
    (tmp_path / "test_some.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(3))\ndef test(n): n and pytest.skip('needs data')"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "--junitxml=report.xml"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    lines = summary(str(tmp_path / "report.xml")).splitlines()
    assert lines == ["Skipped 3 of 4 tests:", "    2  needs data", "    1  needs a GPU"]
