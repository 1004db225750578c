"""Copies the parts of the hub's models that gsst uses to a folder, for a machine with no network."""

from pathlib import Path

from safetensors.torch import save_file

from gsst.networks import depth, dino, inception, lpips, vgg_weights
from gsst.networks.hub import WEIGHTS_FILE, load_weights, locate
from gsst.networks.pretrained import CONFIG_FILE
from gsst.run.atomic import atomic_path
from gsst.run.outputs import check_outputs


def save_offline_weights(
    folder: Path, *, metrics: bool = False, depth_model: bool = False, force: bool = False
) -> list[Path]:
    """Fills a folder for GSST_WEIGHTS: VGG-16's first seven layers (7 MB), and more if asked."""
    layers = lpips.LAYERS if metrics else vgg_weights.STYLE_LAYERS
    parts: dict[str, list[str] | None] = {vgg_weights.DEFAULT_MODEL: list(vgg_weights.tensor_shapes(layers))}
    if metrics:
        parts[inception.DEFAULT_MODEL] = list(inception.TENSOR_SHAPES)
    whole = [dino.DEFAULT_MODEL] * metrics + [depth.DEFAULT_MODEL] * depth_model
    parts |= dict.fromkeys(whole)
    configs = {folder / model / CONFIG_FILE: model for model in whole}
    files = [*(folder / model / WEIGHTS_FILE for model in parts), *configs]
    check_outputs(files, force=force)

    # Everything is fetched before anything is written.
    tensors = {model: load_weights(model, names) for model, names in parts.items()}
    texts = {path: locate(model, CONFIG_FILE).read_bytes() for path, model in configs.items()}
    for model, weights in tensors.items():
        with atomic_path(folder / model / WEIGHTS_FILE) as temporary:
            save_file(weights, temporary, metadata={"format": "pt", "source": model})
    for path, text in texts.items():
        with atomic_path(path) as temporary:
            temporary.write_bytes(text)
    return files
