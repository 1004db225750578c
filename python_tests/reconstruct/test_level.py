import cv2
import numpy as np
import pytest

from gsst.io.cameras import load_cameras
from gsst.reconstruct.level import find_up, levelling_turn

ASKEW = cv2.Rodrigues(np.array([2.0, -0.7, 0.4]))[0]


def held(headings, tip, rolls):
    """World-to-camera rotations from degrees, in a world whose up is -y before it is turned by ASKEW."""

    def about(axis, degrees):
        return cv2.Rodrigues(np.radians(degrees) * np.eye(3)[axis])[0]

    turns = [
        about(2, roll) @ about(0, tip) @ about(1, each) for each, roll in zip(headings, rolls, strict=True)
    ]
    return np.array(turns) @ ASKEW.T


@pytest.mark.parametrize(
    ("arc", "tip", "sideways"),
    [(360, 47, 0), (40, 35, 0), (120, -20, 0), (360, 90, 0), (180, 30, 4), (0, 0, 0)],
)
def test_up_is_found_from_how_cameras_are_held(arc, tip, sideways):
    rolls = np.random.default_rng(0).normal(0, 1, 40) + 90 * (np.arange(40) % 10 == 0) * bool(sideways)
    turn = levelling_turn(held(np.linspace(0, arc, 40), tip, rolls))
    assert turn @ turn.T == pytest.approx(np.eye(3), abs=1e-9) and np.linalg.det(turn) > 0
    assert (turn @ ASKEW)[1, 1] > np.cos(np.radians(3))


@pytest.mark.parametrize(
    ("name", "up"), [("flowerpot", (-0.02, -0.64, -0.77)), ("garden", (0.08, -0.98, -0.2))]
)
def test_real_captures(shared, name, up):
    rotations = load_cameras(shared / "data/scenes" / name).viewmats[:, :3, :3].double().numpy()
    assert find_up(rotations) @ up / np.linalg.norm(up) > np.cos(np.radians(5))
