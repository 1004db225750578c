"""Any module can be the first import, and imports run one way."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "gsst").rglob("*.py"))
}

# A part imports only from lower layers, and so the methods never import each other.
LAYERS = [
    ["errors"],
    ["settings", "profiling"],
    ["ops"],
    ["scene", "compat"],
    ["run"],
    ["io"],
    ["networks", "pictures"],
    ["gast", "stylos", "reconstruct", "metrics", "viewer", "demo"],
    ["jobs"],
    ["cli"],
]
LAYER_OF = {part: height for height, parts in enumerate(LAYERS) for part in parts}

# One process with the slow third-party imports done, forked for each module.
IMPORT_EACH_ALONE = """
import importlib, os, sys, traceback
import cv2, filelock, lazy_loader, numpy, rich.progress, safetensors.torch, wrapt, zstandard
import PIL.Image, torch, typer
for name in sys.argv[1:]:
    if os.fork() == 0:
        try:
            importlib.import_module(name)
        except BaseException:
            print(name, traceback.format_exc(), flush=True)
        os._exit(0)
    if os.wait()[1]:
        print(name, "crashed")
"""


def imported_by(name):
    """The gsst modules that a module imports, at its top or in a function."""
    for node in ast.walk(ast.parse(MODULES[name].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{name} has a relative import"
            for alias in node.names if node.module in MODULES else ():
                yield child if (child := f"{node.module}.{alias.name}") in MODULES else node.module


def python(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_imports_run_one_way():
    pairs = [(name, other) for name in MODULES for other in imported_by(name) if "." in name and "." in other]
    assert len(pairs) > 50
    parts = {(name, other): (name.split(".")[1], other.split(".")[1]) for name, other in pairs}
    assert [pair for pair, (a, b) in parts.items() if a != b and LAYER_OF[a] <= LAYER_OF[b]] == []


def test_no_modules_import_each_other_in_a_ring():
    graphlib.TopologicalSorter({name: set(imported_by(name)) for name in MODULES}).prepare()


def test_each_module_imports_alone():
    assert python(IMPORT_EACH_ALONE, *MODULES) == ""


@pytest.mark.parametrize(
    "imports",
    [
        "import gsst, torch",
        "import torch, gsst",
        "import gsst.profiling, gsst.ops.gcfm, torch",
        "import gsst.scene.render, torch",
    ],
)
def test_operators_are_registered_in_any_order(imports):
    check = """
assert torch.ops.gsst.rasterize.default
assert torch.ops.gsst.canny(torch.ones(4, 5, device="meta"), 1, 2).shape == (4, 5)
"""
    python(imports + check)


def test_every_public_name_resolves_and_none_is_loaded_early():
    python(
        "import gsst, sys; assert 'torch' not in sys.modules; [getattr(gsst, name) for name in gsst.__all__]"
    )
