import numpy as np
import pytest
import torch

from gsst.errors import GsstError
from gsst.networks import hub
from gsst.networks.dino import Dino
from gsst.networks.offline import save_offline_weights


@pytest.fixture(scope="module")
def small_dino(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    folder, model = tmp_path_factory.mktemp("dino"), Dinov2Model(config).eval()
    model.save_pretrained(folder)
    return model, folder


def test_a_local_model_gives_a_token_for_each_patch(small_dino):
    model, folder = small_dino
    image = torch.rand(28, 42, 3)
    pixels = (image.numpy() - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    expected = model(torch.from_numpy(pixels).permute(2, 0, 1)[None]).last_hidden_state[0]
    for source in (folder, folder / hub.WEIGHTS_FILE):
        tokens = Dino(model=source)(image, 3)
        assert tokens.shape == (2, 3, 16)
        torch.testing.assert_close(tokens[1, 0], expected[4], atol=1e-4, rtol=0)
    assert Dino(model=folder)(torch.rand(300, 9, 3), 8).shape == (8, 1, 16)


def test_another_model_is_refused(small_dino, tmp_path):
    (tmp_path / hub.WEIGHTS_FILE).write_bytes((small_dino[1] / hub.WEIGHTS_FILE).read_bytes())
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(GsstError, match=r"not a whole DINOv2 model.*facebook/dinov2-small"):
        Dino(model=tmp_path)


def test_it_is_carried_with_the_other_metrics(scoring_weights, tmp_path, request, monkeypatch):
    image = torch.rand(28, 28, 3)
    expected = Dino()(image, 2)
    save_offline_weights(tmp_path / "carried", metrics=True)
    request.getfixturevalue("empty_hub")
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path / "carried"))
    torch.testing.assert_close(Dino()(image, 2), expected)
