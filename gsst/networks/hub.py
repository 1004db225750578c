"""Finds pretrained weights: on disk if they are there, else on the Hugging Face hub."""

import logging
import os
import re
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from gsst.errors import GsstError
from gsst.run.digest import digest

WEIGHTS_FILE = "model.safetensors"
FOLDER_VARIABLE = "GSST_WEIGHTS"
"""Names a folder that holds OWNER/NAME/model.safetensors for some hub models. It is searched first."""

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")

logger = logging.getLogger("gsst")


class WeightsUnavailable(GsstError):
    """A hub model is not on this machine and cannot be downloaded."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message  # without the remedy


def locate(source: str | Path, filename: str = WEIGHTS_FILE, repo_type: str = "model") -> Path:
    """The path of one file of a model, which is given as a file, a folder or a hub name.

    The network is used only for a hub model's file that is nowhere on disk.
    """
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        if not (path / filename).is_file():
            raise GsstError(f"{path} holds no {filename}. Give the folder that the model was saved to.")
        return path / filename
    if isinstance(source, Path) or path.suffix in _WEIGHT_SUFFIXES or not _HUB_NAME.fullmatch(source):
        raise GsstError(f"{path} does not exist. Give a weights file, its folder or a hub name (owner/name).")
    if folder := os.environ.get(FOLDER_VARIABLE):
        offline = Path(folder).expanduser() / source / filename
        if offline.is_file():
            return offline
    return _from_hub(source, filename, repo_type)


def local_files(source: str | Path | None) -> list[Path]:
    """The weights of a model that is given as a file or a folder. A hub name has none."""
    path = Path(source or "").expanduser()
    if not source or not path.exists():
        return []
    return sorted(path.rglob("model*.safetensors")) if path.is_dir() else [path]


def model_digest(source: str | Path | None) -> str:
    """Of a local model's weights, or else of its name."""
    return digest(local_files(source) or (source and str(source)))


def _from_hub(name: str, filename: str, repo_type: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    try:
        cached = hub.try_to_load_from_cache(name, filename, repo_type=repo_type)
        if isinstance(cached, str):
            return Path(cached)
        logger.info(f"Asking the hub for {filename} of {name}. A download is kept for later runs.")
        try:
            return Path(hub.hf_hub_download(name, filename, repo_type=repo_type))
        except HfHubHTTPError as error:
            if error.response.status_code != HTTPStatus.UNAUTHORIZED or not hub.get_token():
                raise
            logger.warning("The hub refused your token, so gsst asks without it. `hf auth login` renews it.")
            return Path(hub.hf_hub_download(name, filename, repo_type=repo_type, token=False))
    except Exception as error:  # The client's errors, and those of its HTTP library, share no base class.
        first = error.__cause__ or error  # The client wraps the hub's answer in general advice.
        cause = (str(first).strip() or type(first).__name__).splitlines()[0]
        raise WeightsUnavailable(
            f"Cannot download {filename} of {name} ({cause}). Connect to the network, or set "
            f"{FOLDER_VARIABLE} to a folder that holds {name}/{filename} (see `gsst weights`).",
            f"{name}: {cause}",
        ) from error


def load_weights(source: str | Path, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    """The named tensors (or all) of a safetensors model, on the CPU. The others are not read."""
    path = locate(source)
    try:
        with safe_open(path, "pt") as file:
            stored = file.keys()
            wanted = stored if names is None else list(names)
            if missing := sorted(set(wanted) - set(stored)):
                raise GsstError(
                    f"{path} has no tensor {missing[0]}: it is another model, or only a part of it."
                )
            return {name: file.get_tensor(name) for name in wanted}
    except SafetensorError as error:
        raise GsstError(
            f"{path} is not a whole safetensors file ({error}). Download it again, or convert it: "
            "other formats can run code and are not loaded."
        ) from error


def _load_state_dict(path: Path, names: Iterable[str]) -> dict[str, Tensor]:
    """The named tensors of a file from `torch.save`. Anything in it but plain data is refused."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (EOFError, LookupError, RuntimeError, UnpicklingError, ValueError) as error:
        raise GsstError(f"{path} is not a whole file of plain PyTorch tensors. Download it again.") from error
    for name in names:
        if not (isinstance(stored, dict) and isinstance(stored.get(name), Tensor)):
            raise GsstError(f"{path} has no tensor {name}: it is another model, or only a part of it.")
    return {name: stored[name] for name in names}


def load_shaped(
    source: str | Path, shapes: dict[str, tuple[int, ...]], *, or_pth: bool = False
) -> dict[str, Tensor]:
    """Float32 tensors that must have the given shapes and finite values.

    `or_pth` is for the models whose authors publish only a .pth file.
    """
    is_pth = or_pth and Path(source).suffix in (".pt", ".pth", ".bin")
    weights = _load_state_dict(locate(source), shapes) if is_pth else load_weights(source, shapes)
    for name, tensor in weights.items():
        if tensor.shape != shapes[name]:
            raise GsstError(
                f"{name} in {source} has shape {list(tensor.shape)}, not {list(shapes[name])}: "
                "it is another model."
            )
        if not tensor.isfinite().all():
            raise GsstError(f"{name} in {source} holds NaN or infinity. Download the weights again.")
    return {name: tensor.float() for name, tensor in weights.items()}
