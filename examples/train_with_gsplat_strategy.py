"""Trains a splat with gsplat's own densification, which runs on the CPU once one import is changed.

pip install pycolmap && pip install --no-deps gsplat==1.5.3
python examples/train_with_gsplat_strategy.py CAPTURE    # a folder with images/ and sparse/0/
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import torch
from gsplat import DefaultStrategy

from gsst.compat.gsplat import rasterization  # was: from gsplat import rasterization

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("capture", type=Path)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--width", type=int, default=504)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
torch.manual_seed(0)


def tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float32, device=options.device)


def load_view(image):
    """The photo as a pinhole would have taken it, the view matrix and the intrinsics."""
    lens = pycolmap.Camera(image.camera.todict())
    lens.rescale(options.width, round(options.width * lens.height / lens.width))
    K, size = lens.calibration_matrix(), (lens.width, lens.height)
    photo = cv2.imread(options.capture / "images" / image.name, cv2.IMREAD_COLOR_RGB)
    photo = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    pixels = np.dstack([*np.meshgrid(*(np.arange(side) + 0.5 for side in size)), np.ones(size[::-1])])
    sources = lens.img_from_cam(pixels.reshape(-1, 3) @ np.linalg.inv(K).T).reshape(*size[::-1], 2) - 0.5
    photo = cv2.remap(photo, np.float32(sources), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return tensor([photo]) / 255, tensor([[*image.cam_from_world().matrix(), [0, 0, 0, 1]]]), tensor([K])


model = pycolmap.Reconstruction(options.capture / "sparse/0")
views = [load_view(image) for image in sorted(model.images.values(), key=lambda image: image.name)]
held_out, training = views[::8], [view for index, view in enumerate(views) if index % 8]
points, colors = (tensor([getattr(p, field) for p in model.points3D.values()]) for field in ("xyz", "color"))
spacing = torch.cat([torch.cdist(some, points).topk(4, largest=False).values for some in points.split(1000)])
scene_scale = float((points - points.median(0).values).norm(dim=1).quantile(0.9))

starts = {
    "means": points.clone(),
    "quats": torch.randn(len(points), 4),
    "scales": spacing[:, 1:].mean(1, keepdim=True).clamp(min=1e-4).log().repeat(1, 3),
    "opacities": torch.full([len(points)], 0.3).logit(),
    "sh": (colors[:, None] / 255 - 0.5) / 0.2821,
}
rates = {"means": 5e-4 * scene_scale, "quats": 2e-3, "scales": 1e-2, "opacities": 5e-2, "sh": 1e-2}
params = torch.nn.ParameterDict(starts).to(options.device)
optimizers = {name: torch.optim.Adam([params[name]], rates[name], eps=1e-15, fused=True) for name in rates}
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizers["means"], 0.05 ** (1 / options.steps))
every = max(1, options.steps // 20)
strategy = DefaultStrategy(
    absgrad=True, grow_grad2d=8e-4, refine_start_iter=every, refine_every=every, refine_stop_iter=12 * every
)
strategy.check_sanity(params, optimizers)
state = strategy.initialize_state(scene_scale)


def render(photo, viewmats, Ks):
    gaussians = params["means"], params["quats"], params["scales"].exp(), params["opacities"].sigmoid()
    _, height, width, _ = photo.shape
    return rasterization(*gaussians, params["sh"], viewmats, Ks, width, height, sh_degree=0, absgrad=True)


for step in range(options.steps):
    view = training[torch.randint(len(training), ())]
    image, _, info = render(*view)
    strategy.step_pre_backward(params, optimizers, state, step, info)
    (image - view[0]).abs().mean().backward()
    for optimizer in optimizers.values():
        optimizer.step()
        optimizer.zero_grad()
    schedule.step()
    strategy.step_post_backward(params, optimizers, state, step, info, packed=True)

with torch.no_grad():
    errors = torch.stack([(render(*view)[0].clamp(0, 1) - view[0]).square().mean() for view in held_out])
print(f"{len(points)} Gaussians grew to {len(params['means'])}.")
print(f"{-10 * errors.log10().mean():.2f} dB on {len(held_out)} photos that were not trained on.")
