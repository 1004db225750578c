"""`python make_stored_run.py FOLDER`: stores stopped runs and a finished batch, for test_stored.py.

Run it with the Python of the release whose files are to be kept. It uses only what release 0.1 had.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import torch
from PIL import Image

import gsst
from gsst.cli.flags import CONFIG_VERSION
from gsst.cli.main import main
from gsst.gast.stylizer import Stylizer
from gsst.io.cameras import save_cameras

CONFIG = f"""version = {CONFIG_VERSION}
scene = "scene.ply"
style = "style.png"
style-depth = "depth.png"
steps = 6
color-steps = 1
geometry-steps = 1
resolution = 48
split-budget = 0.25
stroke-size = 1.5
"""


def write_inputs():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.cartesian_prod(*[torch.linspace(-1, 1, 10)] * 2).T
    means, quats = torch.stack([x, y, 0.2 * (3 * x).sin()], 1), torch.randn(100, 4, generator=generator)
    colors = torch.randn(100, 1, 3, generator=generator)
    gsst.save(
        gsst.Splats(means, quats, torch.full((100, 3), -2.0), torch.full((100,), 3.0), colors), "scene.ply"
    )
    viewmats = torch.eye(4).repeat(2, 1, 1)
    viewmats[:, 0, 3], viewmats[:, 2, 3] = torch.tensor([-0.5, 0.5]), 4
    Ks = torch.tensor([[48.0, 0, 24], [0, 48, 18], [0, 0, 1]]).repeat(2, 1, 1)
    save_cameras(gsst.Cameras(viewmats, Ks, ((48, 36),) * 2), "cameras.json")
    style = Image.fromarray(torch.randint(256, (16, 16, 3), generator=generator).byte().numpy())
    style.save("style.png")
    style.convert("L").save("depth.png")
    Path("job.toml").write_text(CONFIG)


def run(*arguments):
    with suppress(SystemExit):
        main([*arguments, "--config=job.toml", "--device=cpu"])


if __name__ == "__main__":
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    write_inputs()
    run("batch", "--output=grid", "--protocol=none")
    step = Stylizer.step
    Stylizer.step = lambda job: (job.steps_done == 2 and signal.raise_signal(signal.SIGINT)) or step(job)
    run("stylize", "--output=stopped.ply")
    run("stylize", "--output=chosen.ply", "--cameras=none", "--views=2")
    for picture in [*Path().glob("stopped*.png"), *Path().glob("chosen*.png"), *Path().glob("grid/**/*.png")]:
        picture.unlink()  # They are large, and can be made again.
    for record in Path().rglob("*.json"):
        record.write_text(record.read_text().replace(f"{Path.cwd()}/", ""))
