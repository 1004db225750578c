import math
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file

from gsst.errors import GsstError
from gsst.networks.hub import WeightsUnavailable
from gsst.stylos.checkpoint import save_model
from gsst.stylos.training.settings import TrainSettings
from gsst.stylos.training.start import STYLE_PARTS
from gsst.stylos.training.vggt import PARTS, load_vggt
from python_tests.stylos.tiny import tiny_model
from python_tests.training.made import STAGE1, save_tensors, stage2, trainer_of


def weights_of(trainer):
    return {name: each.detach().clone() for name, each in trainer.model.named_parameters()}


def changed_parts(before, trainer):
    return {name.split(".")[0] for name, each in weights_of(trainer).items() if not each.equal(before[name])}


def gradient_of(trainer):
    """Of a trainer's only step, from Adam's first moments."""
    return torch.cat([each.flatten() for name, each in trainer.state_dict().items() if "exp_avg." in name])


def saved_bytes(trainer):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda each: (sizes.append(each.nbytes), each)[1], lambda each: each
    ):
        trainer.step()
    return sum(sizes)


def test_stage_1_trains_every_part_and_learns_a_batch(made):
    steady = {"flip": False, "least_crop": 1.0, "brightness_jitter": 0.0, "hue_jitter": 0.0}
    trainer = trainer_of(
        made, STAGE1 | steady | {"steps": 24, "rate": 4e-3, "weight_decay": 0.0, "head_width": 32}
    )
    before = weights_of(trainer)
    batches = list(trainer.batches.of_step(0, trainer.ranks.device))
    trainer.batches.of_step = lambda *_: batches
    reports = [trainer.step().scalars for _ in range(24)]
    assert list(reports[0]) == ["loss", "mse", "depth_consistency", "pose", "depth", "gradient_norm", "rate"]
    assert changed_parts(before, trainer) == {name for name, _ in trainer.model.named_children()}
    assert reports[-1]["loss"] < 0.6 * reports[0]["loss"]


def test_stage_2_leaves_geometry_alone_and_keeps_nothing_for_it(made):
    trainer = trainer_of(
        made, stage2(made, clip=str(made / "clip"), clip_weight=1.0, self_style=0.5, steps=6)
    )
    before, outputs = weights_of(trainer), []
    trainer.model.register_forward_hook(lambda _model, _inputs, output: outputs.append(output))
    terms = {tuple(trainer.step().scalars)[1:-2] for _ in range(6)}
    assert terms == {("style", "content", "clip", "tv"), ("mse", "style", "content", "clip", "tv")}
    assert changed_parts(before, trainer) == set(STYLE_PARTS)
    assert not any(each.requires_grad for geometry, _ in outputs for each in vars(geometry).values())
    assert not [name for name in trainer.state_dict() if any(f".{part}." in name for part in PARTS)]


def test_recomputing_gives_the_same_gradient_from_less_memory(made):
    plain, lean = (trainer_of(made, STAGE1 | {"recompute": recompute}) for recompute in (False, True))
    assert saved_bytes(lean) < 0.5 * saved_bytes(plain)
    torch.testing.assert_close(gradient_of(lean), gradient_of(plain))


def test_half_precision_keeps_float32_weights_and_cameras(made):
    full, half = (
        trainer_of(made, STAGE1 | {"precision": each, "recompute": True}) for each in ("full", "half")
    )
    types = {}
    for name in ("aggregator.frame_blocks.0.mlp", "camera_head.pose_branch"):
        half.model.get_submodule(name).register_forward_hook(
            lambda _, _i, out, name=name: types.update({name: out.dtype})
        )
    assert half.step().scalars["loss"] == pytest.approx(full.step().scalars["loss"], rel=0.05)
    assert list(types.values()) == [torch.bfloat16, torch.float32]
    assert {each.dtype for each in half.model.parameters()} == {torch.float32}
    assert torch.cosine_similarity(gradient_of(half), gradient_of(full), 0) > 0.98


def test_vggt_is_the_start_and_the_teacher(made, tmp_path):
    save_model(tiny_model(), tmp_path)
    stored = {
        name.removeprefix("encoder."): each.clone()
        for name, each in load_file(tmp_path / "model.safetensors").items()
    }
    published = {name: each for name, each in stored.items() if name.startswith(PARTS)}
    save_tensors(published | {"point_head.norm.weight": torch.ones(3)}, tmp_path)
    settings = STAGE1 | {"start": "vggt", "teacher": "vggt", "vggt": str(tmp_path), "weight_decay": 0.0}
    with pytest.raises(GsstError, match="Use its sizes"):
        trainer_of(made, settings)
    trainer = trainer_of(made, settings | {"width": 32, "position_grid": 3, "head_width": 16})
    before, report = weights_of(trainer), trainer.step()
    assert report.scalars["pose"] < 1e-10 < report.scalars["depth"]  # The pupil starts as its teacher.
    moves = {name: float((each - before[name]).abs().max()) for name, each in weights_of(trainer).items()}
    assert moves["depth_head.norm.weight"] == pytest.approx(1e-4, rel=0.01)
    assert moves["gaussian_param_head.norm.weight"] == pytest.approx(1e-3, rel=0.01)
    known = load_vggt(tmp_path)(report.batch.images).known
    assert known.float().mean((2, 3)).flatten().tolist() == pytest.approx([0.7] * 2, abs=0.01)


def test_lpips_is_a_term(made, real_weights):
    if not find_spec("lpips"):
        pytest.skip("needs the lpips package")
    trainer = trainer_of(made, STAGE1 | {"mse_weight": 0.0, "lpips_weight": 0.05, "weight_decay": 0.0})
    before = weights_of(trainer)
    assert 0.1 < trainer.step().scalars["lpips"] < 1.5
    assert "style_aggregator" in changed_parts(before, trainer)


@pytest.mark.parametrize(
    ("stage", "changes", "message"),
    [
        (
            1,
            {"teacher": "vggt"},
            "pose and depth loss.*VGGT-1B.*teacher = colmap.*pose-weight and depth-weight to 0",
        ),
        (1, {"start": "vggt"}, "VGGT-1B.*start to scratch"),
        (1, {"lpips_weight": 0.05}, "lpips loss.*lpips-weight to 0"),
        (2, {"clip_weight": 1.0}, "clip loss.*clip-vit-base-patch32.*clip-weight to 0"),
        (2, {"features": "vgg19"}, "style and content loss.*vgg19.*features = vgg16"),
        (1, {"mse_weight": 0.0}, "needs a weight above 0"),
    ],
)
def test_a_term_without_its_weights_is_named(made, monkeypatch, stage, changes, message):
    def unavailable(name, *_):
        raise WeightsUnavailable(f"Cannot download {name}.")

    monkeypatch.delenv("GSST_WEIGHTS", raising=False)
    monkeypatch.setattr("gsst.networks.hub._from_hub", unavailable)
    with pytest.raises(GsstError, match=message):
        trainer_of(made, (STAGE1 if stage == 1 else stage2(made)) | changes)


def test_a_run_that_stays_non_finite_stops_with_its_weights_whole(made):
    trainer = trainer_of(made, STAGE1 | {"steps": 2})
    before = weights_of(trainer)
    trainer.model.depth_head.register_forward_hook(lambda _head, _inputs, output: output * math.nan)
    trainer.step()
    with pytest.raises(GsstError, match="diverged"):
        trainer.step()
    assert not changed_parts(before, trainer)


@pytest.mark.parametrize(
    ("recipe", "stage", "expected"),
    [
        ("dl3dv", 1, (30_000, 1, 18, 20, 5, "equal")),
        ("dl3dv", 2, (30_000, 1, 20, 20, 1, "equal")),
        ("co3d", 1, (15_000, 0.5, 24, 24, 5, "halving")),
        ("co3d", 2, (15_000, 1, 18, 18, 5, "halving")),
    ],
)
def test_the_papers_recipes(recipe, stage, expected):
    settings = TrainSettings.of({"recipe": recipe, "stage": stage, "start": "somewhere"}).flat()
    names = ("steps", "clip_norm", "most_views", "images", "most_gap", "level_weights")
    assert tuple(settings[name] for name in names) == expected


def test_float16_lowers_its_loss_scale_on_overflow_and_resumes_with_it(made, monkeypatch):
    monkeypatch.setattr("gsst.stylos.training.trainer._half_type", lambda *_: torch.float16)
    first, second = (trainer_of(made, STAGE1 | {"mse_weight": 1e6}) for _ in range(2))
    first.step()
    assert first.counts["skipped_steps"] == 1
    second.load_state_dict(first.state_dict())
    assert second.state_dict()["scaler.scale"] == 2**15
