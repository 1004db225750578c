import subprocess
import sys

import pytest
import torch

import gsst
from gsst.cli.main import main
from python_tests.io.scenes import random_splats


@pytest.fixture
def source(tmp_path):
    gsst.save(random_splats(degree=2), tmp_path / "scene.ply")
    return tmp_path / "scene.ply"


def convert(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["convert", *map(str, arguments)])
    return ended.value.code


def test_flip_and_degree(source, tmp_path):
    assert convert(source, tmp_path / "new/OUT.PLY", "--flip", "--sh-degree", 1) == 0
    before, after = gsst.load(source), gsst.load(tmp_path / "new/OUT.PLY")
    assert after.means.equal(before.means * torch.tensor([1, -1, -1]))
    assert after.sh.equal(before.sh[:, :4] * torch.tensor([[1], [-1], [-1], [1]]))


def test_another_file_is_replaced_only_with_force(source, tmp_path, capsys):
    output = tmp_path / "out.spz"
    output.write_text("precious")
    assert convert(source, output) == 1
    assert "--force" in capsys.readouterr().err and output.read_text() == "precious"
    assert convert(source, output, "--force") == 0
    assert len(gsst.load(output)) == 300


def test_the_input_is_never_replaced(source, tmp_path, capsys):
    original, link = source.read_bytes(), tmp_path / ".link.ply"
    link.symlink_to(source)
    for arguments in ((source, source), (link, source), (source, link), (tmp_path, source)):
        assert convert(*arguments, "--force", "--flip") == 1
        assert "input" in capsys.readouterr().err
    assert source.read_bytes() == original


def test_a_mistake_leaves_a_message_and_no_output(source, tmp_path, capsys):
    assert convert(source, tmp_path / "out.glb") == 1
    assert ".compressed.ply" in capsys.readouterr().err
    source.write_bytes(source.read_bytes()[:-5])
    assert convert(source, tmp_path / "out.sog") == 1
    assert "truncated" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]


def test_converting_does_not_wait_for_torch(source, tmp_path):
    script = "import gsst, sys; sys.modules['torch'] = None; from gsst.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, "convert", source, tmp_path / "out.sog"], check=True)
    assert len(gsst.load(tmp_path / "out.sog")) == 300


def test_compatible_pads_the_harmonics(source, tmp_path):
    assert convert(source, tmp_path / "out.ply", "--compatible", "--sh-degree", 1) == 0
    before, after = gsst.load(source), gsst.load(tmp_path / "out.ply")
    assert after.sh_degree == 3 and after.sh[:, :4].equal(before.sh[:, :4]) and not after.sh[:, 4:].any()
