import csv
import json
from pathlib import Path

import pytest

import gsst
from gsst.cli.flags import read_config
from gsst.cli.main import main
from gsst.cli.train import FLAGS
from gsst.stylos.training.settings import TrainSettings
from python_tests.training.made import STAGE1, stage2


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def write_config(path, settings):
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    return path


def test_two_stages_and_then_stylize(made, tmp_path, capsys):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    first = write_config(tmp_path / "1.toml", STAGE1 | {"data": str(made / "scenes"), "output": "one"})
    assert run("train", "--config", first, "--log-every", 2) == 0
    logs = events.EventAccumulator(str(tmp_path / "one/logs")).Reload()
    assert [event.step for event in logs.Scalars("train/psnr")] == [2, 3]
    assert [event.step for event in logs.Images("train/views")] == [1, 3]

    second = write_config(tmp_path / "2.toml", stage2(made, start="one", data=str(made / "scenes"), steps=1))
    arguments = ["train", "--config", second, "--styles", made / "styles", "--log-every", 0]
    assert run(*arguments, "--output", tmp_path / "two") == 0
    files = {path.name for path in (tmp_path / "two").iterdir()}
    assert files == {"config.json", "model.safetensors", "record.json"}
    stylize = ["stylize", "--method", "stylos", "--checkpoint", tmp_path / "two", "--resolution", 28]
    inputs = ["--scene", made / "scenes/left", "--style", made / "styles/photo0.png"]
    assert run(*stylize, *inputs, "--output", tmp_path / "out.ply") == 0
    assert len(gsst.load(tmp_path / "out.ply")) > 100

    capsys.readouterr()
    for more, code, message in [
        (["--output", tmp_path / "two"], 1, "already exists"),
        (["--output", tmp_path / "two", "--resume"], 0, "finished already"),
        (["--output", tmp_path / "two", "--resume", "--start", made / "model"], 1, "already exists"),
        (["--output", tmp_path / "one", "--force"], 1, "part of the input"),
    ]:
        assert run(*arguments, *more) == code
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lpips_wieght": 0}, "Unknown setting 'lpips_wieght'. Did you mean 'lpips_weight'?"),
        ({"resolution": 100}, "multiple of 14, such as 98"),
        ({"stage": 2}, "Set start to"),
        ({"stage": 2, "start": "somewhere", "width": 64}, "width is fixed by the checkpoint"),
        ({"images": 4, "most_views": 8}, "rising order"),
        ({"style_loss": "3d"}, "one of voxel, scene, image"),
    ],
)
def test_bad_configs(made, tmp_path, capsys, settings, message):
    config = write_config(tmp_path / "bad.toml", settings)
    assert run("train", "--config", config, "--data", made / "scenes", "--output", tmp_path / "out") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_example_configs_are_valid():
    paths = sorted((Path(__file__).parents[2] / "examples/training").glob("*.toml"))
    configs = [read_config(path, FLAGS) for path in paths]
    stages = [TrainSettings.of({"start": "somewhere"} | config).run.stage for config in configs]
    assert stages == [1, 2]


def test_one_command_runs_both_ablations(made, tmp_path, real_weights):
    quick = {"steps": 1, "resolution": 42, "log_every": 0}
    first = write_config(tmp_path / "1.toml", STAGE1 | quick)
    second = write_config(tmp_path / "2.toml", stage2(made, **quick))
    arguments = [
        "ablate",
        first,
        second,
        "--data",
        made / "scenes",
        "--styles",
        made / "styles",
        "--no-lpips",
    ]
    arguments += [
        "--scene",
        made / "scenes/right",
        "--style",
        made / "styles/photo0.png",
        "-o",
        tmp_path / "out",
    ]
    assert run(*arguments) == 0
    table = (tmp_path / "out/ablation.csv").read_text()
    rows = list(csv.DictReader(table.splitlines()))
    assert [row["variant"] for row in rows] == ["frame", "global", "hybrid", "image", "scene", "voxel"]
    assert all(float(row["psnr"]) > 5 for row in rows[:3]) and all(
        float(row["long_rmse"]) for row in rows[3:]
    )
    config = json.loads((tmp_path / "out/blocks-hybrid/config.json").read_text())
    assert config["encoder_cfg"]["style_aa_order"] == ["global", "frame"]
    models = sorted((tmp_path / "out").glob("*/model.safetensors"))
    assert len({path.read_bytes() for path in models}) == 6

    times = [path.stat().st_mtime_ns for path in models]
    assert run(*arguments, "--which", "losses") == 0
    assert [path.stat().st_mtime_ns for path in models] == times
