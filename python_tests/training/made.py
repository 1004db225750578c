"""Data and networks small enough to train with in a test."""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from gsst.io.images.photos import find_pictures
from gsst.run.ranks import Ranks
from gsst.stylos.training.sequences import find_scenes
from gsst.stylos.training.settings import TrainSettings
from gsst.stylos.training.trainer import Trainer

WIDTH, HEIGHT, FOCAL = 64, 48, 60.0
MODEL = {"width": 16, "heads": 2, "patch_depth": 1, "position_grid": 2, "depth": 4, "camera_depth": 1}
MODEL |= {"head_width": 8, "style_depth": 4, "voxel_size": 0.02, "layer_scale": 0.3, "color_image_skip": True}
RUN = {"resolution": 28, "vary_height": False, "images": 2, "rate": 1e-3, "warmup": 0, "steps": 3}
RUN |= {"lpips_weight": 0.0, "recompute": False}
STAGE1 = {**MODEL, **RUN, "start": "scratch", "teacher": "colmap"}


def stage2(made, **changes):
    losses = {
        "features": "vgg16",
        "vgg": str(made / "vgg"),
        "levels": 2,
        "clip_weight": 0.0,
        "self_style": 0.0,
    }
    return {**RUN, "stage": 2, "start": str(made / "model"), **losses, **changes}


def trainer_of(made, settings, ranks=None):
    scenes, styles = find_scenes([made / "scenes"]), find_pictures([made / "styles"])
    return Trainer(TrainSettings.of(settings), scenes, styles, ranks or Ranks(torch.device("cpu")))


def write_capture(folder: Path, frames=5, slope=0.5):
    """Photos of the painted plane z = 4 + slope x, from cameras that slide and turn, and its COLMAP model."""
    (folder / "images").mkdir(parents=True)
    (folder / "sparse/0").mkdir(parents=True)
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 300))
    points, lines = np.column_stack([x, y, 4 + slope * x]), []
    K = np.array([[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]])
    pixels = np.dstack(
        [*np.meshgrid(np.arange(WIDTH) + 0.5, np.arange(HEIGHT) + 0.5), np.ones((HEIGHT, WIDTH))]
    )
    for frame in range(frames):
        angle, eye = 0.05 * frame, np.array([0.2 * frame, 0.05 * frame, 0])
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        rays = pixels @ np.linalg.inv(K).T @ turn
        hits = eye + rays * ((4 + slope * eye[0] - eye[2]) / (rays[..., 2] - slope * rays[..., 0]))[..., None]
        colors = 128 + 90 * np.sin(hits[..., :2] @ [[2, 1, -1], [1, -2, 3]] + slope)
        Image.fromarray(colors.astype(np.uint8)).save(folder / f"images/frame{frame}.png")
        seen = (points - eye) @ turn.T @ K.T
        pose = [math.cos(angle / 2), 0, math.sin(angle / 2), 0, *(-turn @ eye)]
        lines.append(f"{frame + 1} {' '.join(map(str, pose))} 1 frame{frame}.png")
        keypoints = [f"{u} {v} {7 * number + 3}" for number, (u, v) in enumerate(seen[:, :2] / seen[:, 2:])]
        lines.append(" ".join([*keypoints, "5.0 5.0 -1"]))
    model = folder / "sparse/0"
    (model / "images.txt").write_text("\n".join(lines))
    (model / "cameras.txt").write_text(f"1 PINHOLE {WIDTH} {HEIGHT} {FOCAL} {FOCAL} {WIDTH / 2} {HEIGHT / 2}")
    rows = [f"{7 * number + 3} {x} {y} {z} 0 0 0 0" for number, (x, y, z) in enumerate(points)]
    (model / "points3D.txt").write_text("\n".join(reversed(rows)))
    return folder


def random_tensors(shapes):
    """Scaled so that activations stay near 1 through many layers."""
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(shape, generator=generator)
        * (math.sqrt(2 / math.prod(shape[1:])) if shape[1:] else 0.1)
        for name, shape in shapes.items()
    }


def save_tensors(tensors, folder):
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    return folder


def save_clip(folder):
    """A whole random CLIP, text half and all, laid out as on the hub."""
    from transformers import CLIPConfig, CLIPModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    model = CLIPModel(
        CLIPConfig(
            text_config=text, vision_config=sizes | {"image_size": 16, "patch_size": 8}, projection_dim=12
        )
    )
    model.save_pretrained(folder)
    return model.eval()
