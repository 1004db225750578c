import json
import math

import pytest
import torch

import gsst
from gsst.io.capture import load_capture
from gsst.io.images import save_png
from gsst.reconstruct.panoramas import split_panoramas
from gsst.reconstruct.photos import PhotoStore
from gsst.scene.paths import look_at
from gsst.scene.render import render
from python_tests.io.scenes import rotations, write_ply


def seen(eye, rays):
    """The colours on the inside of a sphere of radius 3."""
    rays = torch.nn.functional.normalize(rays, dim=-1)
    along = rays @ eye
    points = eye + rays * ((along.square() + 9 - eye @ eye).sqrt() - along)[..., None]
    return 0.5 + 0.4 * (1.3 * points + torch.tensor([0.0, 1, 2])).sin()


def pinhole_truth(camera):
    (width, height), pose = camera.sizes[0], camera.viewmats[0].inverse()
    x, y = torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy")
    return seen(
        pose[:3, 3], torch.dstack([x, y, torch.ones_like(x)]) @ camera.Ks[0].inverse().T @ pose[:3, :3].T
    )


@pytest.fixture
def capture(tmp_path):
    """nerfstudio's: the middle of a panorama looks along the camera's -z, and its top along +y."""
    x, y = torch.meshgrid((torch.arange(96) + 0.5) / 48 - 1, (torch.arange(48) + 0.5) / 48, indexing="xy")
    x, y = math.pi * x, math.pi * y
    rays, frames = torch.dstack([x.sin() * y.sin(), y.cos(), -x.cos() * y.sin()]), []
    for view, turn in enumerate(rotations(torch.randn(6, 4)).float()):
        eye = 0.6 * torch.randn(3)
        save_png(seen(eye, rays @ turn.T), tmp_path / f"{view}.png")
        frames.append(
            {"file_path": f"{view}.png", "transform_matrix": torch.cat([turn, eye[:, None]], 1).tolist()}
        )
    points = 3 * torch.nn.functional.normalize(torch.randn(400, 3), dim=1)
    write_ply(tmp_path / "points.ply", dict(zip("xyz", points.T.numpy(), strict=True)))
    document = {"camera_model": "EQUIRECTANGULAR", "w": 96, "h": 48, "ply_file_path": "points.ply"}
    (tmp_path / "transforms.json").write_text(json.dumps(document | {"frames": frames}))
    return tmp_path


@pytest.mark.parametrize("long_side", [16, 99])
def test_each_face_shows_what_its_camera_sees(capture, long_side):
    faces, origins = split_panoramas(load_capture(capture))
    photos = PhotoStore(faces, long_side, 0)
    for view in range(36):
        assert (photos[view] / 255 - pinhole_truth(photos.cameras[view])).abs().mean() < 0.006
    forwards = faces.cameras.viewmats[torch.tensor(origins) == 2, 2, :3]
    assert (forwards @ forwards.T).round().sum(1).tolist() == [0] * 6  # at right angles, or opposite


def test_a_panoramas_mask_reaches_its_faces(capture):
    save_png((torch.arange(48) < 34).float()[:, None].expand(48, 96), capture / "masks/0.png")  # its tripod
    faces, _ = split_panoramas(load_capture(capture))
    photos = PhotoStore(faces, 99, 0)
    masks = {name: photos.shot(view).mask for view, name in enumerate(faces.cameras.names)}
    assert masks["0.png up"].all() and not masks["0.png down"][4:-4, 4:-4].any() and masks["1.png up"] is None


def test_a_new_view_is_right_and_whole_panoramas_are_held_out(capture):
    result = gsst.reconstruct_capture(
        capture, device="cpu", steps=150, holdout=6, sh_degree=0, gaussians=1500
    )
    assert {view["name"].split()[0] for view in result.record["holdout"]["views"]} == {"0.png"}
    assert result.record["photos"] == {"given": 6, "posed": 6} and len(result.cameras) == 30
    camera = look_at(torch.tensor([[0.2, 0.1, 0.3]]), torch.ones(3), torch.tensor([0.0, -1, 0]), 30, (32, 32))
    image = render(result.splats, camera, background=torch.full((3,), 0.5)).color[0]
    assert (image - pinhole_truth(camera)).abs().mean() < 0.03
