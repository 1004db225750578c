import gc
import json
import logging
import shutil
import weakref

import huggingface_hub
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from gsst.errors import GsstError
from gsst.stylos import Photos, encode_scene
from gsst.stylos.checkpoint import PUBLISHED_FOLDER, load_model, save_model
from gsst.stylos.config import ModelConfig
from gsst.stylos.settings import PUBLISHED
from python_tests.stylos.tiny import picture, tiny_model

NORM = "encoder.aggregator.frame_blocks.0.norm1.weight"


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "model")


def edit_tensors(folder, edit):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(edit(tensors), folder / "model.safetensors")


def edit_config(folder, **changes):
    document = json.loads((folder / "config.json").read_text())
    document["encoder_cfg"] |= changes
    (folder / "config.json").write_text(json.dumps(document))


def assert_loads(source, expected):
    model = load_model(source, "cpu", "full")
    assert model.config == expected.config
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "shared_patch_encoder": False,
            "style_order": ("frame", "mix"),
            "color_image_skip": True,
            "sh_degree": 2,
        },
    ],
)
def test_round_trip_draws_no_random_numbers(tmp_path, changes):
    model = tiny_model(**changes)
    save_model(model, tmp_path)
    state = torch.get_rng_state()
    for source in (tmp_path, str(tmp_path / "model.safetensors"), tmp_path / "config.json"):
        assert_loads(source, model)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (".aggregator.", ".style_aggregator.aggregator."),
        (".aggregator.patch_embed.", ".style_aggregator.patch_embed."),
    ],
)
def test_either_spelling_and_a_teacher(folder, old, new):
    teacher = {"encoder.distill_aggregator.camera_token": torch.ones(1)}
    edit_tensors(
        folder, lambda tensors: {name.replace(old, new): tensors[name] for name in tensors} | teacher
    )
    assert_loads(folder, tiny_model())


def test_dropping_a_model_frees_its_weights_at_once(tiny_checkpoint):
    """GAST needs the memory next, and cannot wait for the cycle collector."""
    gc.disable()
    try:
        model = load_model(tiny_checkpoint, "cpu")
        encode_scene(model, Photos(picture(0)[None])).stylize(picture(1))
        weights = [weakref.ref(parameter) for parameter in model.parameters()]
        del model
        assert all(weight() is None for weight in weights)
    finally:
        gc.enable()


def test_tensors_decide_the_image_skips(folder):
    edit_config(folder, geo_use_img_feat=False, use_img_feat=True)
    assert_loads(folder, tiny_model())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda tensors: {name: tensors[name] for name in tensors if name != NORM},
            f"lacks the tensor {NORM}",
        ),
        (lambda tensors: tensors | {NORM: torch.ones(7)}, rf"{NORM} has shape \[7\], not \[32\]"),
        (lambda tensors: tensors | {NORM: torch.ones(32).char()}, "quantised"),
        (lambda tensors: tensors | {NORM: torch.full((32,), torch.nan)}, f"{NORM} in .* holds NaN"),
    ],
)
def test_mismatched_tensors_are_named(folder, edit, message):
    edit_tensors(folder, edit)
    with pytest.raises(GsstError, match=message):
        load_model(folder, "cpu")


@pytest.mark.parametrize(
    "changes",
    [
        {"gs_prune": True},
        {"style_aa_block_size": 2},
        {"pred_head_type": "point"},
        {"style_aa_order": ["global", "global"]},
        {"style_block_fn": "Other"},
        {"style_intermediate_layer_idx": [0, 1, 2, 4]},
        {"voxel_size": None},
        {"voxel_size": -1},
        {"encode_content": True, "shared_patch_embed": False},
    ],
)
def test_unsupported_options_are_named(folder, changes):
    edit_config(folder, **changes)
    with pytest.raises(GsstError, match=f"config.json: .*{next(iter(changes))}"):
        load_model(folder, "cpu")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["mix", "frame", ""]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["initial", "sh_degree"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*ModelConfig().to_json()["encoder_cfg"], "width", "heads", "version", "sizes"]), JSON)
def test_any_config_is_read_or_refused(key, value):
    document = json.loads(json.dumps(ModelConfig().to_json()))
    tables = (document["encoder_cfg"], document["gsst"], document["gsst"]["sizes"])
    next(table for table in tables if key in table)[key] = value
    try:
        config = ModelConfig.from_json(document)
    except GsstError:
        return
    assert ModelConfig.from_json(json.loads(json.dumps(config.to_json()))) == config


@pytest.mark.parametrize(
    ("file", "message"), [("model.safetensors", "not a whole"), ("config.json", "not valid JSON")]
)
def test_damaged_and_missing_files(folder, file, message):
    (folder / file).write_bytes((folder / file).read_bytes()[:-20])
    with pytest.raises(GsstError, match=message):
        load_model(folder, "cpu")
    (folder / file).unlink()
    with pytest.raises(GsstError, match=f"holds no {file}"):
        load_model(folder, "cpu")


def test_a_download_of_the_whole_repository(tmp_path):
    save_model(tiny_model(), tmp_path / PUBLISHED_FOLDER)
    assert_loads(tmp_path, tiny_model())


def test_the_hub_is_asked_for_the_dataset_repository(folder, monkeypatch):
    def cached(name, filename, repo_type):
        assert (name, repo_type) == (PUBLISHED, "dataset")
        return str(folder / filename.removeprefix(f"{PUBLISHED_FOLDER}/"))

    monkeypatch.delenv("GSST_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    assert_loads(PUBLISHED, tiny_model())


def test_no_network_never_means_random_weights(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.delenv("GSST_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(GsstError, match=r"no route.*downloaded copy"):
        load_model(device="cpu")


def test_the_authors_checkpoints_state_their_terms(folder, caplog):
    caplog.set_level(logging.INFO, "gsst")
    load_model(folder, "cpu")
    assert "non-commercial" not in caplog.text
    (folder / "config.json").write_text(json.dumps({"encoder_cfg": ModelConfig().to_json()["encoder_cfg"]}))
    with pytest.raises(GsstError, match="does not match"):
        load_model(folder, "cpu")
    assert "non-commercial" in caplog.text


def test_an_extra_tensor_gets_a_notice(folder, caplog):
    edit_tensors(folder, lambda tensors: tensors | {"encoder.more": torch.ones(1)})
    assert_loads(folder, tiny_model())
    assert "encoder.more, which the model has no place for" in caplog.text
