"""Checkpoints: a folder, on disk or on the hub, with `config.json` and safetensors weights."""

import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from gsst.errors import GsstError
from gsst.networks.hub import WEIGHTS_FILE, WeightsUnavailable, load_weights, locate
from gsst.profiling import profiled
from gsst.run.atomic import atomic_path
from gsst.run.device import choose_device
from gsst.run.memory import on_out_of_memory
from gsst.settings import check_value
from gsst.stylos.config import ModelConfig
from gsst.stylos.model import StylosModel
from gsst.stylos.precision import part_dtype
from gsst.stylos.settings import PUBLISHED, Precision
from gsst.stylos.tensor_names import PREFIX, stored_names, usual_spelling

CONFIG_FILE = "config.json"
SHARD_INDEX = f"{WEIGHTS_FILE}.index.json"
PUBLISHED_FOLDER = "DL3DV/2025-10-09_16-10-03"
"""The model that the authors' instructions name, within their repository."""
TERMS = (
    "The published Stylos weights derive from VGGT-1B, whose licence is non-commercial (CC BY-NC 4.0). "
    "Treat them as non-commercial, and do not redistribute them."
)

logger = logging.getLogger("gsst")


@profiled("load model")
def load_model(
    source: str | Path = PUBLISHED, device: str | torch.device = "auto", precision: Precision = "auto"
) -> StylosModel:
    """A model for inference, from a folder, a file in one, or a hub repository.

    Each of its tensors must be there and fit. Each goes from the mapped file straight to its device and type.
    """
    check_value("precision", precision, Precision)
    device = choose_device(device)
    config_path = _find(source, CONFIG_FILE)
    document = _read_json(config_path)
    try:
        config = ModelConfig.from_json(document)
    except GsstError as error:
        raise GsstError(f"Cannot use {config_path}: {error}") from error
    if "gsst" not in document:
        logger.info(TERMS)

    index = config_path.with_name(SHARD_INDEX)
    path = index if index.is_file() else _find(source, WEIGHTS_FILE)
    found = _read_shards(index) if path == index else load_weights(path)
    stored = {usual_spelling(name, config.shared_patch_encoder): tensor for name, tensor in found.items()}
    tensors = {name: tensor for name, tensor in stored.items() if name is not None}
    # The authors' branches disagree on what the config's flags mean, so the tensors decide.
    config = replace(
        config,
        geometry_image_skip=_has_module(tensors, "gaussian_param_head.input_merger"),
        color_image_skip=_has_module(tensors, "style_gaussian_param_head.input_merger"),
    )
    with torch.device("meta"):
        model = StylosModel(config)
    parts = split_into_parameters(model, tensors, path)
    with on_out_of_memory("The Stylos weights do not fit. Free some memory, or use another --device."):
        place_parameters(model, lambda name, _: parts[name], device, precision)
    _check_finite(model, path)
    return model


def place_parameters(
    model: StylosModel,
    values: Callable[[str, torch.Size], Tensor],
    device: torch.device,
    precision: Precision,
) -> None:
    """Gives a model made on the meta device its values, one at a time, and readies it for inference."""
    for name, blank in list(model.named_parameters()):
        dtype = part_dtype(name.partition(".")[0], device, precision)
        value = values(name, blank.shape).to(device, dtype)
        if name.endswith(".weight") and value.dim() == 4:
            value = value.contiguous(memory_format=torch.channels_last)
        owner, _, leaf = name.rpartition(".")
        setattr(model.get_submodule(owner), leaf, nn.Parameter(value, requires_grad=False))
    model.eval()


def save_model(model: StylosModel, folder: str | Path) -> None:
    """Writes a checkpoint in the published layout."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    parameters = model.state_dict()
    tensors = {
        stored: torch.cat([parameters[name].cpu() for name in names]).contiguous()
        for stored, names in stored_names(model).items()
    }
    with atomic_path(folder / CONFIG_FILE) as config, atomic_path(folder / WEIGHTS_FILE) as weights:
        config.write_text(json.dumps(model.config.to_json(), indent=2))
        save_file(tensors, weights)
    (folder / SHARD_INDEX).unlink(missing_ok=True)  # it would hide the new weights


def _find(source: str | Path, filename: str) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path if filename == WEIGHTS_FILE and path.suffix != ".json" else locate(path.parent, filename)
    if (path / PUBLISHED_FOLDER).is_dir() and not (path / CONFIG_FILE).exists():
        return locate(path / PUBLISHED_FOLDER, filename)
    try:
        if source == PUBLISHED and not path.exists():
            return locate(source, f"{PUBLISHED_FOLDER}/{filename}", repo_type="dataset")
        return locate(source, filename)
    except WeightsUnavailable as error:
        raise WeightsUnavailable(
            f"{error} Or give the folder of a downloaded copy as the checkpoint."
        ) from error


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise GsstError(f"{path} is not valid JSON ({error}). Download the checkpoint again.") from error


def _read_shards(index: Path) -> dict[str, Tensor]:
    document = _read_json(index)
    file_of = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(file_of, dict) or not all(isinstance(file, str) for file in file_of.values()):
        raise GsstError(f"{index} has no usable weight_map. Download the checkpoint again.")
    tensors: dict[str, Tensor] = {}
    for file in sorted(set(file_of.values())):
        tensors |= load_weights(index.parent / file, [name for name in file_of if file_of[name] == file])
    return tensors


def _has_module(names: Iterable[str], module: str) -> bool:
    return any(name.startswith(f"{PREFIX}{module}.") for name in names)


def split_into_parameters(model: nn.Module, tensors: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Views of the stored tensors by parameter name, once all are known to fit."""

    def mismatch(problem: str) -> GsstError:
        return GsstError(f"{path} does not match its {CONFIG_FILE}: {problem}. Download both files again.")

    def some(names: set[str]) -> str:
        return min(names) + (f" and {len(names) - 1} more" if len(names) > 1 else "")

    wanted = stored_names(model)
    if missing := wanted.keys() - tensors.keys():
        raise mismatch(f"it lacks the tensor {some(missing)}")
    if extra := tensors.keys() - wanted.keys():
        # The authors load their checkpoint non-strictly, and it is older than their code.
        logger.warning(
            f"{path} has the tensor {some(extra)}, which the model has no place for. It is not used."
        )
    parts: dict[str, Tensor] = {}
    for stored, names in wanted.items():
        tensor, (rows, *rest) = tensors[stored], model.get_parameter(names[0]).shape
        if list(tensor.shape) != (shape := [len(names) * rows, *rest]):
            raise mismatch(f"{stored} has shape {list(tensor.shape)}, not {shape}")
        if not tensor.is_floating_point() or tensor.element_size() < 2:
            raise mismatch(f"{stored} is {tensor.dtype}, and quantised weights are not supported")
        parts.update(zip(names, tensor.split(rows), strict=True))
    return parts


def _check_finite(model: StylosModel, path: Path) -> None:
    names = {name: stored for stored, parts in stored_names(model).items() for name in parts}
    extremes = torch.stack([torch.stack(model.get_parameter(name).aminmax()).float() for name in names])
    for stored, finite in zip(names.values(), extremes.isfinite().all(1).tolist(), strict=True):
        if not finite:
            raise GsstError(f"{stored} in {path} holds NaN or infinity. Download the checkpoint again.")
