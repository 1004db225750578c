import colorsys
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

from gsst.errors import GsstError
from gsst.io.cameras import colmap
from gsst.io.images.photos import find_pictures
from gsst.stylos.camera_head import decode_poses, unproject
from gsst.stylos.training.batches import Batches
from gsst.stylos.training.framing import Jitter
from gsst.stylos.training.sequences import find_scenes
from gsst.stylos.training.settings import TrainSettings
from python_tests.stylos.tiny import write_photos
from python_tests.training.made import STAGE1, stage2

CPU = torch.device("cpu")


def batches_of(folder, settings, parts=range(1)):
    scenes, styles = find_scenes([folder / "scenes"]), find_pictures([folder / "styles"])
    return Batches(scenes, styles, TrainSettings.of(settings), parts)


def test_co3d_dl3dv_and_plain_folders_are_found(tmp_path):
    frames = [
        "co3d/pizza/12_34/images",
        "dl3dv/1K/0a1b/images_4",
        "dl3dv/1K/ff00/nerfstudio/images_8",
        "plain",
    ]
    others = ["co3d/pizza/12_34/masks", "co3d/pizza/12_34/depths", "dl3dv/1K/0a1b/images_8", ".cache/old"]
    for folder in frames + others:
        (tmp_path / folder).parent.mkdir(parents=True, exist_ok=True)
        write_photos(tmp_path / folder, count=2)
    (tmp_path / "plain/circle").symlink_to(tmp_path)
    scenes = find_scenes([tmp_path, tmp_path / "co3d"])
    assert [scene.frame_folder.relative_to(tmp_path).as_posix() for scene in scenes] == frames
    (tmp_path / "empty").mkdir()
    for name, message in [("empty", "holds no frames"), ("absent", "does not exist")]:
        with pytest.raises(GsstError, match=message):
            find_scenes([tmp_path / name])


def test_plans_follow_the_paper(made):
    settings = {"stage": 2, "start": "somewhere", "most_views": 4}
    plans = list(map(batches_of(made, settings).plan, range(1500)))
    counts = Counter(plan.views for plan in plans)
    assert [counts[views] / 1500 for views in (2, 3, 4)] == pytest.approx([4 / 29, 9 / 29, 16 / 29], abs=0.03)
    assert all(plan.scenes == 20 // plan.views for plan in plans)
    assert {plan.size for plan in plans} == {(448, height) for height in range(224, 449, 14)}
    assert np.mean([plan.self_style for plan in plans]) == pytest.approx(0.5, abs=0.04)
    jitters = np.array([(plan.jitter.brightness, plan.jitter.hue) for plan in plans])
    assert [*jitters.min(0), *jitters.max(0)] == pytest.approx([0.5, -0.3, 1.5, 0.3], abs=0.01)
    assert not any(batches_of(made, settings).plan(1_000_000 + step).self_style for step in range(9))


def test_jitter_is_brightness_then_hue():
    picture = np.random.default_rng(0).random((5, 4, 3), np.float32)
    for before, after in zip(picture.reshape(-1, 3), Jitter(1.3, -0.2)(picture).reshape(-1, 3), strict=True):
        hue, saturation, value = colorsys.rgb_to_hsv(*np.minimum(1.3 * before, 1))
        assert after == pytest.approx(colorsys.hsv_to_rgb((hue - 0.2) % 1, saturation, value), abs=1e-5)


def test_the_network_sees_the_views_and_the_style_is_one_jittered(made):
    batches = batches_of(made, STAGE1 | {"images": 6, "most_views": 3})
    (batch,), plan = batches.of_step(0, CPU), batches.plan(0)
    for images, targets, style in zip(batch.images, batch.targets, batch.styles, strict=True):
        assert np.array_equal(targets[1], plan.jitter(images[1].numpy())) and not targets.equal(images)
        assert any(style.equal(target) for target in targets)


@pytest.mark.parametrize("step", range(4))
def test_labels_agree_with_the_pixels_whatever_the_crop_and_mirror(made, step):
    """A labelled pixel of the second view, carried into the first by the labels, meets its own colour."""
    settings = STAGE1 | {"resolution": 56, "vary_height": True, "images": 4, "most_views": 2, "steps": 4}
    (batch,) = batches_of(made, settings).of_step(step, CPU)
    height, width = batch.images.shape[2:4]
    viewmats, Ks = decode_poses(batch.labels.poses[0], height, width)
    torch.testing.assert_close(viewmats[:, 0], torch.eye(4).expand(2, 4, 4))
    points = unproject(batch.labels.depth, viewmats, Ks)
    for scene, known in enumerate(batch.labels.known):
        assert float(points[scene][known].norm(dim=1).mean()) == pytest.approx(1, abs=0.1)
        seen = points[scene, 1][known[1]] @ Ks[scene, 0].T
        x, y = (seen[:, :2] / seen[:, 2:]).round().long().T
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        errors = batch.images[scene, 0, y[inside], x[inside]] - batch.images[scene, 1][known[1]][inside]
        assert inside.sum() > 20 and errors.abs().mean() < 0.02


def test_binary_sightings_are_colmaps_own(shared):
    model = shared / "data/scenes/fern/sparse/0"
    truth = pytest.importorskip("pycolmap").Reconstruction(model)
    calibration, sightings = colmap.read_sightings(model, ".bin")
    image = truth.find_image_with_name(calibration.names[3])
    rows = [[*(each.xy / (1008, 756)), *truth.points3D[each.point3D_id].xyz] for each in image.points2D]
    np.testing.assert_allclose(sightings[3], rows)


def test_corrupt_pictures_are_skipped_counted_and_named_once(made, tmp_path, caplog):
    for name in ("scenes", "styles"):
        shutil.copytree(made / name, tmp_path / name)
    frame, style = tmp_path / "scenes/left/images/frame2.png", tmp_path / "styles/photo0.png"
    frame.write_bytes(frame.read_bytes()[:300])
    style.write_text("not a picture")
    settings = stage2(made, images=8, most_views=4, steps=6)
    batches = batches_of(tmp_path, settings)
    found = [batch for step in range(6) for batch in batches.of_step(step, CPU)]
    assert sum(batch.skipped for batch in found) > 2
    assert sorted(str(frame) in message for message in caplog.messages) == [False, True]
    (again,) = batches_of(tmp_path, settings).of_step(5, CPU)  # as a resumed run, which has met none yet
    assert again.images.equal(found[5].images) and again.styles.equal(found[5].styles)

    (tmp_path / "styles/photo1.png").write_text("nor this")
    with pytest.raises(GsstError, match="no style that can be read"):
        list(batches_of(tmp_path, settings).of_step(0, CPU))


def test_data_that_cannot_serve_is_refused_at_once(made, tmp_path):
    write_photos(tmp_path / "scenes")
    write_photos(tmp_path / "styles")
    with pytest.raises(GsstError, match="has no COLMAP model"):
        batches_of(tmp_path, STAGE1)
    with pytest.raises(GsstError, match="No scene has the 4 frames"):
        batches_of(tmp_path, STAGE1 | {"least_views": 4, "images": 4})
