"""Cameras from each view's camera token, and points from depth."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from gsst.profiling import profiled
from gsst.scene.rotations import quats_to_matrices
from gsst.stylos.blocks import Block, LayerNorm, Mlp
from gsst.stylos.config import Sizes

POSE_VALUES = 9  # translation, quaternion xyzw, vertical and horizontal field of view
ROUNDS = 4
MODULATION_EPSILON = 1e-6
FOCAL_EPSILON = 1e-3  # added to tan(fov / 2); the weights were trained with it


class CameraHead(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width = 2 * sizes.width
        self.token_norm, self.trunk_norm = LayerNorm(width), LayerNorm(width)
        self.empty_pose_tokens = nn.Parameter(torch.zeros(1, 1, POSE_VALUES))
        self.embed_pose = nn.Linear(POSE_VALUES, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.Sequential(
            *(Block(width, sizes.heads, across_views=False, rotary=False) for _ in range(sizes.camera_depth))
        )
        self.pose_branch = Mlp(width, width // 2, POSE_VALUES)

    @profiled("camera head")
    def forward(self, tokens: Tensor) -> Tensor:
        """Camera tokens [B, V, 2C] to each round's poses [ROUNDS, B, V, 9]. The last are the answer."""
        tokens = self.token_norm(tokens)
        normal = layer_norm(tokens, tokens.shape[-1:], eps=MODULATION_EPSILON)
        guess, pose, rounds = self.empty_pose_tokens, tokens.new_zeros((), dtype=torch.float32), []
        for _ in range(ROUNDS):
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(guess)).chunk(3, -1)
            modulated = tokens + gate * (normal * (1 + scale) + shift)
            # The views of a scene are the tokens of one sequence.
            pose = pose + self.pose_branch(self.trunk_norm(self.trunk(modulated[:, None])[:, 0]))
            rounds.append(torch.cat([pose[..., :7], pose[..., 7:].relu()], -1))
            guess = pose = pose.detach()
        return torch.stack(rounds)


def decode_poses(poses: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """[..., 9] to world-to-camera matrices [..., 4, 4] and intrinsics in pixels [..., 3, 3]."""
    top = torch.cat([quats_to_matrices(poses[..., 3:7].roll(1, -1)), poses[..., :3, None]], -1).flatten(-2)
    viewmats = pad(pad(top, (0, 3)), (0, 1), value=1).unflatten(-1, (4, 4))
    across_y, across_x = (1 / ((poses[..., 7:] / 2).tan() + FOCAL_EPSILON)).unbind(-1)
    zero = torch.zeros_like(across_x)
    rows = [across_x * (width / 2), zero, zero + width / 2, zero, across_y * (height / 2), zero + height / 2]
    return viewmats, torch.stack([*rows, zero, zero, zero + 1], -1).unflatten(-1, (3, 3))


def unproject(depth: Tensor, viewmats: Tensor, Ks: Tensor) -> Tensor:
    """Depth [..., H, W] to world points [..., H, W, 3].

    Rays pass through pixel corners, not centres, as in training. There is no matrix product, so neither
    TF32 nor autocast can round the points.
    """
    height, width = depth.shape[-2:]
    columns, rows = (torch.arange(side, device=depth.device) for side in (width, height))
    x = (columns - Ks[..., 0, 2, None]) / Ks[..., 0, 0, None]
    y = (rows - Ks[..., 1, 2, None]) / Ks[..., 1, 1, None]
    right, down, forward = viewmats[..., None, None, :3, :3].unbind(-2)
    rays = x[..., None, :, None] * right + (y[..., :, None, None] * down + forward)
    centers = -(viewmats[..., :3, :3] * viewmats[..., :3, 3:]).sum(-2)
    return torch.addcmul(centers[..., None, None, :], rays, depth[..., None])
