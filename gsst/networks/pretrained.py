"""Loads a model that is stored in transformers' format."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from gsst.errors import GsstError
from gsst.networks.hub import WEIGHTS_FILE, locate

CONFIG_FILE = "config.json"


def load_pretrained(model: str | Path, class_name: str, title: str, example: str) -> Any:
    """`model`, a hub name or a folder, as transformers' class of that name, on the CPU.

    An error calls the network `title`, and suggests the hub name `example`.
    """
    if Path(model).is_file():
        model = Path(model).parent
    # Both files are found before transformers is imported, which takes seconds.
    config_file, weights_file = locate(model, CONFIG_FILE), locate(model, WEIGHTS_FILE)
    import transformers

    kind = getattr(transformers, class_name)
    bars = transformers.utils.logging
    had_bars = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        config = json.loads(config_file.read_bytes())
        if not isinstance(config, dict) or config.get("model_type") != kind.config_class.model_type:
            raise ValueError(f"its {CONFIG_FILE} is another model's")
        network, report = kind.from_pretrained(
            weights_file.parent,
            config=kind.config_class.from_dict(config),
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise ValueError(f"it has no tensor {min(report['missing_keys'])}")
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise GsstError(
            f"{model} is not a whole {title} model in transformers' format ({error}). "
            f"Use one such as {example}."
        ) from error
    finally:
        if had_bars:
            bars.enable_progress_bar()
    return network.eval()
