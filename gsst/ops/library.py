"""Loads the compiled libraries: `_cpu.so` with every schema, and `_cuda.so` where it can be used."""

from importlib.metadata import distributions
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from sysconfig import get_config_var
from types import ModuleType
from typing import Any, NoReturn

import torch

from gsst.errors import GsstError

NO_CUDA_LIBRARY = "gsst was built without its CUDA kernels. Install it again with nvcc on the PATH"

_BUILD_FACTS = f"_build{get_config_var('EXT_SUFFIX')}"
_refusals = torch.library.Library("gsst", "IMPL")
registry = torch.library.Library("gsst", "FRAGMENT")  # holds what Python adds to the operators


def refuse(dispatch_key: str, reason: str) -> None:
    """Make each operator that has a CPU kernel raise GsstError for `dispatch_key`, "CPU" or "CUDA"."""
    for name in operator_names():
        if torch._C._dispatch_has_kernel_for_dispatch_key(f"gsst::{name}", "CPU"):

            def kernel(*_arguments: Any, _name: str = name, **_keywords: Any) -> NoReturn:
                raise GsstError(f"Cannot run gsst::{_name}: {reason}.")

            _refusals.impl(name, kernel, dispatch_key, allow_override=True)


def operator_names() -> list[str]:
    names = torch._C._dispatch_get_all_op_names()
    return [name.removeprefix("gsst::") for name in names if name.startswith("gsst::")]


def operator_named(name: str) -> Any:
    return getattr(torch.ops.gsst, name).default


def written_arguments(operator: Any) -> list[int]:
    """The positions of the arguments that an operator changes in place."""
    return [i for i, argument in enumerate(operator._schema.arguments) if argument.is_write]


def _library_folder() -> Path:
    """A source folder on the path holds no binaries, and uses those of the installed distribution."""
    folders = [Path(__file__).parents[1]]
    if not (folders[0] / _BUILD_FACTS).is_file():
        folders = [Path(str(installed.locate_file("gsst"))) for installed in distributions(name="gsst")]
    for folder in folders:
        if (folder / _BUILD_FACTS).is_file():
            return folder
    raise ImportError("gsst is not built for this Python. Run `pip install .` in its folder.")


def _load_build_facts(folder: Path) -> ModuleType:
    spec = spec_from_file_location("gsst._build", folder / _BUILD_FACTS)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


folder = _library_folder()
build = _load_build_facts(folder)
has_cuda_kernels = bool(build.cuda_architectures) and torch.version.cuda is not None

torch.ops.load_library(str(folder / "_cpu.so"))
if has_cuda_kernels:
    torch.ops.load_library(str(folder / "_cuda.so"))
elif torch.version.cuda is not None:
    refuse("CUDA", NO_CUDA_LIBRARY)
