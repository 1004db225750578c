"""Makes the ablations of docs/quality.md and the pictures in docs/images. Finished runs are reused."""

import argparse
from pathlib import Path

from gsst.run.device import choose_device
from tools.studies.ablations import ablate
from tools.studies.pictures import gallery, strips
from tools.studies.runs import Studio

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.studies", description=__doc__)
    parser.add_argument("study", choices=["ablate", "strips", "gallery"])
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--data", type=Path, default=ROOT.parent / "shared/data", help="holds splats/ and styles/"
    )
    parser.add_argument("--runs", type=Path, default=ROOT / "out/studies", help="empty it to run afresh")
    parser.add_argument("--pictures", type=Path, default=ROOT / "docs/images")
    ablation = parser.add_argument_group("ablate")
    ablation.add_argument("--scenes", nargs="+", default=["angel"])
    ablation.add_argument("--styles", nargs="+", default=["starry_night"])
    ablation.add_argument("--steps", type=int, default=400)
    ablation.add_argument("--resolution", type=int, default=252)
    arguments = parser.parse_args()
    if not (arguments.data / "styles").is_dir():
        parser.error(f"{arguments.data} holds no styles/ folder; give --data")

    studio = Studio(arguments.data, arguments.runs, choose_device(arguments.device), arguments.pictures)
    if arguments.study == "ablate":
        ablate(studio, arguments.scenes, arguments.styles, arguments.steps, arguments.resolution)
    else:
        {"strips": strips, "gallery": gallery}[arguments.study](studio)


if __name__ == "__main__":
    main()
