"""The package as a library: what tools see of it, and what it leaves alone in its host."""

import ctypes
import inspect
import os
import pydoc
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from PIL import Image

import gsst
from gsst.io.image_files import open_image
from gsst.ops.docs import DOCS
from python_tests.gast.scenes import cameras, painting, wall
from python_tests.jobs.conftest import quick, random_vgg  # noqa: F401
from tools import api_reference


def test_dir_and_help_show_every_public_name_with_its_docstring():
    assert {"stylize", "render", "save_cameras", "Splats", "stylos"} <= set(gsst.__all__) <= set(dir(gsst))
    shown = pydoc.render_doc(gsst, renderer=pydoc.plaintext)
    for name in set(gsst.__all__) - {"ops", "stylos", "compat"}:
        doc = inspect.getdoc(getattr(gsst, name))
        assert doc and not doc.startswith(f"{name}(") and doc.splitlines()[0] in shown, name


@pytest.mark.parametrize("name", DOCS)
def test_an_operators_help_names_its_arguments(name):
    operator = getattr(torch.ops.gsst, name)
    shown = pydoc.render_doc(operator, renderer=pydoc.plaintext)
    assert DOCS[name].splitlines()[0] in shown
    assert all(argument.name in shown for argument in operator.default._schema.arguments)


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text() == api_reference.page(), "run: python -m tools.api_reference"


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")], ids=range(3)
)
def test_the_callers_modes_do_not_change_the_result(quick, mode):  # noqa: F811
    def paint(within):
        inputs = wall(), painting(), cameras()
        with within():
            splats, style, views = inputs[0].map(torch.clone), inputs[1].clone(), inputs[2][[0, 1, 2]]
            return gsst.stylize(splats, style, views, **quick | {"steps": 2}).splats

    torch.testing.assert_close(paint(mode).tensors(), paint(nullcontext).tensors(), rtol=0, atol=0)


def test_an_added_term_is_part_of_the_loss(quick):  # noqa: F811
    terms = {"mine": lambda seen: 7 + 0 * seen.color.sum()}
    result = gsst.stylize(wall(), painting(), cameras(), **quick | {"steps": 1}, terms=terms)
    assert result.record["gast"]["last_losses"]["added mine"] == 7


def test_a_run_leaves_the_allocator_and_the_environment_alone(quick, monkeypatch):  # noqa: F811
    load, environment = ctypes.CDLL, dict(os.environ)
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *more: load(name, *more) if name else pytest.fail("mallopt")
    )
    gsst.stylize(wall(), painting(), cameras(), **quick | {"steps": 1})
    assert dict(os.environ) == environment


def test_pillows_limit_moves_only_for_a_picture_beyond_it(tmp_path, monkeypatch):
    Image.new("RGB", (80, 40)).save(path := Path(tmp_path, "a.jpg"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5000)
    with monkeypatch.context() as patch:
        patch.setattr("gsst.io.image_files._limit_lifted", lambda: pytest.fail("lifted"))
        with open_image(path, path, ("JPEG",)) as image:
            image.load()
    Image.MAX_IMAGE_PIXELS = 100
    with open_image(path, path, ("JPEG",)):
        assert Image.MAX_IMAGE_PIXELS is not None
        Image.MAX_IMAGE_PIXELS = 7  # as another thread of the host might
    assert Image.MAX_IMAGE_PIXELS == 7
