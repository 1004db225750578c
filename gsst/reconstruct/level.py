"""Which way is up in a world that COLMAP made, whose axes are those of some photo."""

import numpy as np

_ROLL = np.radians(3)  # how far from level a hand holds a camera
_LEVEL_GAZE = 5e-4  # the weight of the guess that the cameras look ahead, not down


def find_up(rotations: np.ndarray) -> np.ndarray:
    """[3] from the [C, 3, 3] world-to-camera rotations of upright photos.

    People tip a camera down freely but hardly roll it, so up is at right angles to every photo's rows. Photos
    that all face one way leave the tip open, and are taken to look ahead.
    """
    rights, downs, forwards = rotations.transpose(1, 0, 2)
    gaze = _LEVEL_GAZE * forwards.T @ forwards / len(rotations)
    weights = np.ones(len(rotations))
    for _ in range(20):  # The few photos that were taken askew lose their say.
        up = np.linalg.eigh((rights.T * weights) @ rights / weights.sum() + gaze)[1][:, 0]
        weights = 1 / (1 + (rights @ up / _ROLL) ** 2)
    # The foot of a photo is below its top. Where that says little, cameras look down more often than up.
    return -up * np.sign((downs + 0.5 * forwards).sum(axis=0) @ up or 1)


def levelling_turn(rotations: np.ndarray) -> np.ndarray:
    """[3, 3] from that world to a PLY's usual one: -y is up, and x is the first photo's right."""
    down = -find_up(rotations)
    right, _, forward = rotations[0]
    ahead = np.cross(right, down) if abs(right @ down) < 0.9 else forward - (forward @ down) * down
    ahead /= np.linalg.norm(ahead)
    return np.stack([np.cross(down, ahead), down, ahead])
