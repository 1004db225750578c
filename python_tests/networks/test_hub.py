from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file

from gsst.errors import GsstError
from gsst.networks import hub
from gsst.networks.depth import style_depth
from gsst.networks.vgg import Vgg16


def save_model(folder, **tensors):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors or {"a": torch.ones(2), "b": torch.zeros(3)}, folder / hub.WEIGHTS_FILE)
    return folder / hub.WEIGHTS_FILE


def test_loads_named_tensors_from_a_file_or_folder(tmp_path):
    file = save_model(tmp_path)
    assert set(hub.load_weights(str(file))) == {"a", "b"}
    assert hub.load_weights(tmp_path, ["a"])["a"].tolist() == [1, 1]


def test_the_cache_is_read_without_asking_the_hub(empty_hub):
    repository = empty_hub / "models--some--model"
    file = save_model(repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    assert hub.locate("some/model") == file


def test_a_carried_folder_comes_first(empty_hub, tmp_path, monkeypatch):
    file = save_model(tmp_path / "carried/some/model")
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path / "carried"))
    assert hub.locate("some/model") == file
    with pytest.raises(hub.WeightsUnavailable, match=r"other/model.*GSST_WEIGHTS"):
        hub.locate("other/model")


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """A hub on loopback. It gives the statuses put in this list first, and refuses any token."""
    statuses, body = [], save_model(tmp_path / "served").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(
                401 if "Authorization" in self.headers else statuses.pop(0) if statuses else 200
            )
            for name, value in {"X-Repo-Commit": "0" * 40, "ETag": "a1", "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path / "cache"}
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, **options)
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no token"))
        monkeypatch.setattr("time.sleep", lambda _: None)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield statuses
        server.shutdown()


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(answers, status):
    answers += [status, status]
    assert set(hub.load_weights("some/model")) == {"a", "b"} and not answers


def test_a_stale_token_does_not_keep_a_public_model_away(answers, monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert set(hub.load_weights("some/model")) == {"a", "b"}
    assert "refused your token" in caplog.text


def test_falling_back_on_relief_gives_the_cause(answers, caplog):
    answers += [503] * 99
    assert style_depth(torch.rand(8, 8, 3), "auto", "some/model").source == "relief"
    assert "503" in caplog.records[-1].getMessage()


def test_names_what_is_wrong_with_local_weights(empty_hub, tmp_path):
    for missing in (tmp_path / "nothing", "weights/vgg.safetensors", "vgg"):
        with pytest.raises(GsstError, match="does not exist"):
            hub.load_weights(missing)
    with pytest.raises(GsstError, match=r"holds no model\.safetensors"):
        hub.load_weights(tmp_path)
    file = save_model(tmp_path, a=torch.ones(2), b=torch.tensor([torch.nan]))
    with pytest.raises(GsstError, match=r"no tensor features\.0"):
        Vgg16(weights=file)
    with pytest.raises(GsstError, match=r"shape \[2\], not \[3\]"):
        hub.load_shaped(file, {"a": (3,)})
    with pytest.raises(GsstError, match="NaN"):
        hub.load_shaped(file, {"b": (1,)})
    torch.save({"a": torch.ones(2)}, tmp_path / "pickled.pth")
    (tmp_path / "cut.safetensors").write_bytes(file.read_bytes()[:-1])
    for broken in ("pickled.pth", "cut.safetensors"):
        with pytest.raises(GsstError, match="not a whole safetensors file"):
            hub.load_weights(tmp_path / broken)
