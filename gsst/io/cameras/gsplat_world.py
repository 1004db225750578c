"""The normalised world in which gsplat's trainer exports. It saves no matrix, so that is worked out again."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gsst.io.splats.fit import core, sample

SETTINGS = "cfg.yml"

# The signs of principal axes depend on the LAPACK, and gsplat's turn of an upside-down scene on its version.
_HALF_TURNS = [np.diag([*signs, 1.0]) for signs in ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))]
_CELLS_ACROSS = (16, 32, 64)
_CLEARLY_BETTER = 1.2
_FEW, _MOST = 0.15, 0.5  # shares of the points


def read_settings(path: Path) -> dict[str, Any]:
    """Every value as text. The base loader ignores the file's Python tags, and so runs no code."""
    try:
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError("it is not valid YAML") from error
    return settings if isinstance(settings, dict) else {}


def normalises(settings: dict[str, Any]) -> bool | None:
    """None for the settings of some other program."""
    said = settings.get("normalize_world_space")
    return None if said is None else str(said).lower() == "true"


def find_normalisation(
    poses: np.ndarray, points: np.ndarray, means: np.ndarray | None, *, declared: bool
) -> np.ndarray | None:
    """The [4, 4] map from a COLMAP model's world to that of the scene with `means`, if gsplat made one.

    `declared` says that the trainer's settings ask for it. The model's points have the last word.
    """
    points = points[(np.abs(points) < 1e30).all(axis=1)]
    matrix = _normalisation(poses, points)
    if matrix is None or means is None:
        return matrix if declared else None
    points, means = sample(points), sample(means)
    candidates = [turn @ matrix for turn in _HALF_TURNS]
    shares = [_share_on_scene(_moved(points, candidate), means) for candidate in candidates]
    best = int(np.argmax(shares)) if max(shares) > _CLEARLY_BETTER * shares[0] else 0
    unmoved = _share_on_scene(points, means)
    if declared:
        return None if unmoved > _CLEARLY_BETTER * shares[best] else candidates[best]
    # With no settings to go by, it must far outdo the capture's own world, and chance: the worst half turn.
    return candidates[best] if shares[best] > max(_FEW, 2 * unmoved, min(2 * min(shares), _MOST)) else None


def _normalisation(poses: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Levels, centres and scales by the cameras, then lays the points' principal axes along x, y and z."""
    centers, forwards = poses[:, :, 3], poses[:, :, 2]
    turn = _shortest_turn_to_y(poses[:, :, 1].mean(axis=0))
    closest_to_origin = centers - forwards * np.einsum("ij,ij->i", centers, forwards)[:, None]
    focus = np.median(closest_to_origin @ turn.T, axis=0)
    by_cameras = _affine(turn, focus)
    by_cameras[:3] /= np.median(np.linalg.norm(centers @ turn.T - focus, axis=1))
    points = _moved(points, by_cameras)
    if len(points) < 4 or not np.isfinite(points).all():
        return None

    axes = np.linalg.eigh(np.cov(points.T))[1].T[::-1].copy()  # rows, widest first
    axes[0] *= np.sign(np.linalg.det(axes))
    by_points = _affine(axes, axes @ np.median(points, axis=0))
    heights = _moved(points, by_points)[:, 2]
    return _HALF_TURNS[int(np.median(heights) > heights.mean())] @ by_points @ by_cameras


def _shortest_turn_to_y(direction: np.ndarray) -> np.ndarray:
    """[3, 3], as two reflections."""
    halfway = direction / np.linalg.norm(direction) + (0, 1, 0)
    if not halfway @ halfway > 1e-20:
        return np.diag([-1.0, -1.0, 1.0])
    return np.diag([1.0, -1.0, 1.0]) @ (np.eye(3) - 2 * np.outer(halfway, halfway) / (halfway @ halfway))


def _affine(turn: np.ndarray, new_origin: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([turn, -new_origin]), (0, 0, 0, 1)])


def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _share_on_scene(points: np.ndarray, means: np.ndarray) -> float:
    """How many of the points share a cell with a Gaussian, over grids of several sizes."""
    center, width = core(points)

    def cells(positions: np.ndarray, across: int) -> np.ndarray:
        steps = np.nan_to_num((positions - center) * across / width).clip(-1e5, 1e5)
        return np.floor(steps).astype(np.int64) @ (1, 1 << 20, 1 << 40)

    return float(np.mean([np.isin(cells(points, across), cells(means, across)) for across in _CELLS_ACROSS]))
