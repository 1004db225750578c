from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import gsst
from gsst.io.cameras import camera_sets, find_cameras
from gsst.scene.paths import look_at
from gsst.scene.rotations import matrices_to_quats
from python_tests.io.samples import write_colmap
from python_tests.io.scenes import random_splats

SETTINGS = """background: !!python/tuple
- 0
data_dir: data/my room
normalize_world_space: {}
strategy: !!python/object:gsplat.strategy.default.DefaultStrategy
  absgrad: false
"""


def hills(count, seed):
    """Points on uneven ground, askew of the axes."""
    x, z = np.random.default_rng(seed).uniform((-6, -3), (6, 3), (count, 2)).T
    y = -2 * np.exp(-np.square(x - 2) - np.square(z - 1)) - np.exp(-np.square(x + 3))
    return np.column_stack([x, y, z]) @ cv2.Rodrigues(np.array([0.5, 0.3, -0.2]))[0].T + (3, 1, 7)


def normalised(points, cameras, *others):
    """gsplat's steps, one after another on each set of points, with no matrix formed."""
    centers, rotations = cameras.centers.double().numpy(), cameras.viewmats[:, :3, :3].double().numpy()
    up = -rotations[:, 1].mean(0)
    axis = np.cross(up, (0, -1, 0))
    turn = cv2.Rodrigues(axis / np.linalg.norm(axis) * np.arctan2(np.linalg.norm(axis), -up[1]))[0]
    centers, forwards, *sets = (each @ turn.T for each in (centers, rotations[:, 2], points, *others))
    focus = np.median(
        [center - (center @ ray) * ray for center, ray in zip(centers, forwards, strict=True)], 0
    )
    sets = [(each - focus) / np.median(np.linalg.norm(centers - focus, axis=1)) for each in sets]
    axes = np.linalg.eigh(np.cov(sets[0].T))[1][:, ::-1]
    sets = [(each - np.median(sets[0], 0)) @ axes * (np.linalg.det(axes), 1, 1) for each in sets]
    flip = (1, -1, -1) if np.median(sets[0][:, 2]) > sets[0][:, 2].mean() else 1
    return [each * flip for each in sets[1:]]


@pytest.fixture
def run(tmp_path):
    """Writes a capture. Gives its folder, the export's path, and (means, camera centres) in both worlds."""
    angles = torch.linspace(0, 4, 12)
    eyes = torch.stack([3 + 8 * angles.sin(), -4 + angles.cos(), 7 + 8 * angles.cos()], 1)
    cameras = look_at(eyes, torch.tensor([3.0, 1, 7]), torch.tensor([0.2, -1, -0.4]), 64, (64, 48))
    poses = torch.cat(
        [matrices_to_quats(cameras.viewmats[:, :3, :3]), cameras.viewmats[:, :3, 3]], 1
    ).tolist()
    points, capture = hills(500, 0), tmp_path / "data/my room"
    views = [(f"{view}.jpg", 1, pose) for view, pose in enumerate(poses)]
    write_colmap(
        capture / "sparse/0", [(1, 0, "", 64, 48, (64, 32, 24))], views, [(*p, 0, 0, 0) for p in points]
    )
    own = hills(6000, 1), eyes.numpy()
    return (
        capture,
        tmp_path / "results/room/ply/point_cloud_29999.ply",
        own,
        normalised(points, cameras, *own),
    )


def export(path, means, normalize):
    splats = replace(random_splats(len(means), 0), means=torch.tensor(means).float())
    gsst.save(splats, path)
    if normalize is not None:
        (path.parents[1] / "cfg.yml").write_text(SETTINGS.format(normalize))
    return splats


def assert_first_is(readings, centers):
    np.testing.assert_allclose(next(readings).cameras.centers, centers, atol=1e-4)


def test_the_settings_lead_to_the_capture_and_its_normalised_world(run):
    _, path, _, (means, centers) = run
    export(path, means, "true")
    assert_first_is(find_cameras(path), centers)


@pytest.mark.parametrize("normalize", ["true", None])
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])
def test_the_points_settle_the_signs_of_the_axes_even_without_settings(run, normalize, signs):
    capture, path, _, (means, centers) = run
    assert_first_is(camera_sets(capture, path, export(path, means * signs, normalize)), centers * signs)


@pytest.mark.parametrize("normalize", ["true", "false", None])
def test_a_scene_in_the_captures_own_world_is_left_there(run, normalize):
    capture, path, (means, centers), _ = run
    assert_first_is(camera_sets(capture, path, export(path, means, normalize)), centers)


def test_a_model_without_its_points_gets_a_warning(run, caplog):
    capture, path, _, (means, _) = run
    (capture / "sparse/0/points3D.bin").unlink()
    next(camera_sets(capture, path, export(path, means, "true")))
    assert "views may be wrong" in caplog.text
