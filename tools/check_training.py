"""Scores a small trained model on captures with COLMAP models, and draws what it renders.

    python -m tools.check_training STAGE1 --data CAPTURE... [--stage2 STAGE2 --style PICTURE...]

Every view is scored once, in groups of neighbours, through the same calls as `gsst-stylize --method stylos`.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gsst.metrics.style import NormalFit, frechet_distance
from gsst.networks.inception import InceptionStem
from gsst.pictures.depth import color_depth
from gsst.pictures.sheets import contact_sheet
from gsst.scene.render import Rendering, render
from gsst.stylos.checkpoint import load_model
from gsst.stylos.model import StylosModel
from gsst.stylos.photos import Photos, load_photos, load_style
from gsst.stylos.scene import encode_scene
from gsst.stylos.training.framing import Framing
from gsst.stylos.training.labels import pixels_of, posed_frames, scene_labels
from gsst.stylos.training.sequences import FrameFolder, find_scenes
from gsst.stylos.training.start import STYLE_PARTS

_ZOOM = 3


def groups(scene: FrameFolder, views: int, side: int) -> Iterator[tuple[list[Path], Tensor, int]]:
    """Neighbouring frames, their pixels, and how many of them the last group has had already."""
    for first in range(0, scene.length, views):
        repeated = max(0, first + views - scene.length)
        paths = scene.frames[first - repeated :][:views]
        yield paths, load_photos(paths, side).images / 255, repeated


def rendered(model: StylosModel, images: Tensor, style: Tensor) -> Rendering:
    scene = encode_scene(model, Photos(images))
    color, depth, alpha = render(scene.stylize(style), scene.cameras, background=torch.ones(3))
    return Rendering(color.clamp(0, 1), depth, alpha)


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    def ranks(values: np.ndarray) -> np.ndarray:
        _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (counts.cumsum() - counts / 2)[kinds]

    return float(np.corrcoef(ranks(first), ranks(second))[0, 1])


def score_geometry(model: StylosModel, scene: FrameFolder, views: int, side: int) -> dict[str, list[float]]:
    """For each view. The style is the group's first view."""
    scores, posed, framing = defaultdict(list), posed_frames(scene), Framing((side, side))
    for paths, images, repeated in groups(scene, views, side):
        errors = (rendered(model, images, images[0]).color - images).square().mean((1, 2, 3))
        geometry, _ = model(images[None], images[:1])
        true_quats = scene_labels([posed[path] for path in paths], framing).poses[0, :, 3:7]
        cosines = torch.cosine_similarity(geometry.poses[-1, 0, :, 3:7], true_quats).abs().clamp(max=1)
        for view in range(repeated, views):
            pixels, depths = pixels_of(posed[paths[view]], framing)
            scores["PSNR"].append(-10 * float(errors[view].log10()))
            scores["depth rank"].append(
                rank_correlation(geometry.depth[0, view].flatten().numpy()[pixels], depths)
            )
            if view:
                scores["turn"].append(float(2 * true_quats[view, 3].clamp(max=1).acos().rad2deg()))
                scores["turn error"].append(float(2 * cosines[view].acos().rad2deg()))
    return scores


def sifid_table(
    before: StylosModel, after: StylosModel, scene: FrameFolder, styles: list[Tensor], views: int
) -> Tensor:
    """[3, output's style, style scored against]: of the photos, of stage 1 and of stage 2."""
    inception, rows = InceptionStem(), []

    def moments(image: Tensor) -> NormalFit:
        return NormalFit.of(inception(image).flatten(0, 1))

    targets = list(map(moments, styles))

    def distances(images: Tensor) -> Tensor:
        return torch.tensor(
            [[frechet_distance(each, own) for each in targets] for own in map(moments, images)]
        )

    for _, images, repeated in groups(scene, views, len(styles[0])):
        outputs = [[rendered(model, images, style).color for style in styles] for model in (before, after)]
        stages = [torch.stack([distances(each[repeated:]) for each in stage], 1) for stage in outputs]
        rows.append(torch.stack([distances(images[repeated:])[:, None].expand_as(stages[0]), *stages], 1))
    return torch.cat(rows).mean(0)


def changed_parts(before: StylosModel, after: StylosModel) -> set[str]:
    pairs = zip(before.named_parameters(), after.parameters(), strict=True)
    return {
        name.partition(".")[0] for (name, old), new in pairs if old.numpy().tobytes() != new.numpy().tobytes()
    }


def draw(
    before: StylosModel, after: StylosModel, images: Tensor, styles: dict[str, Tensor], path: Path
) -> None:
    first = rendered(before, images, images[0])
    columns = {"photo": images, "stage 1": first.color, "depth": color_depth(first)}
    columns |= {name: rendered(after, images, style).color for name, style in styles.items()}
    pictures = [*[torch.full_like(images[0], 0.15)] * 3, *styles.values()]
    pictures += [column[view] for view in range(len(images)) for column in columns.values()]
    labels = [*columns, *[""] * (len(pictures) - len(columns))]
    enlarged = [picture.repeat_interleave(_ZOOM, 0).repeat_interleave(_ZOOM, 1) for picture in pictures]
    contact_sheet(enlarged, labels, columns=len(columns)).save(path)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stage1", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--stage2", type=Path)
    parser.add_argument("--style", type=Path, nargs="+", default=[])
    parser.add_argument("--picture", type=Path, help="of the last capture's middle group")
    given = parser.parse_args()
    settings = json.loads((given.stage1 / "record.json").read_text())["settings"]
    views, side, scenes = settings["most_views"], settings["resolution"], find_scenes(given.data)

    before = load_model(given.stage1, "cpu", "full")
    for scene in scenes:
        scores = score_geometry(before, scene, views, side).items()
        print(
            scene.folder.name,
            *(f"{name} {np.mean(each):.2f} ({min(each):.2f} to {max(each):.2f})" for name, each in scores),
            sep=" | ",
        )
    after = load_model(given.stage2, "cpu", "full") if given.stage2 else before
    styles = {path.stem: load_style(path, side) / 255 for path in given.style}
    if given.stage2:
        print("Changed by stage 2:", sorted(changed := changed_parts(before, after)))
        print("Geometry is the same bit for bit:", changed <= set(STYLE_PARTS))
        for scene in scenes:
            photos, first, second = sifid_table(before, after, scene, list(styles.values()), views)
            for own, name in enumerate(styles):
                print(
                    f"{scene.folder.name} | {name} | SIFID of photos {photos[own, own]:.2f}, "
                    f"of stage 1 {first[own, own]:.2f}, of stage 2 {second[own, own]:.2f} | "
                    f"against each style {second[own].numpy().round(2)}"
                )
    if given.picture:
        listed = list(groups(scenes[-1], views, side))
        draw(before, after, listed[len(listed) // 2][1], styles, given.picture)


if __name__ == "__main__":
    main()
