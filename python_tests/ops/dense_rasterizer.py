"""An independent rasterizer for tests: every Gaussian at every pixel, in plain differentiable PyTorch."""

import math

import torch


def harmonics(degree, directions):
    """Real harmonics from associated Legendre polynomials, with the Condon-Shortley phase."""
    x, y, z = directions.unbind(-1)
    basis = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            m = abs(order)
            # The m-th derivative of the Legendre polynomial, by Rodrigues' formula.
            legendre = sum(
                (-1) ** k
                * math.comb(band, k)
                * math.perm(2 * band - 2 * k, band + m)
                * z ** (band - 2 * k - m)
                for k in range((band - m) // 2 + 1)
            ) / (2**band * math.factorial(band))
            norm = math.sqrt((2 * band + 1) / (4 * math.pi) / math.perm(band + m, 2 * m))
            turn = math.prod([torch.complex(x, y)] * m, start=torch.complex(x * 0 + 1, y * 0))
            around = turn.imag if order < 0 else turn.real
            basis.append((-1) ** m * norm * (math.sqrt(2) if m else 1) * legendre * around)
    return torch.stack(basis, -1)


def rotations(quats):
    w, x, y, z = torch.nn.functional.normalize(quats, dim=-1).unbind(-1)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


def covariances(quats, scales):
    axes = rotations(quats) * scales[..., None, :]
    return axes @ axes.mT


def upper_triangles(matrices):
    return matrices.flatten(-2)[..., [0, 1, 2, 4, 5, 8]]


def symmetric(triangles):
    return triangles[..., [0, 1, 2, 1, 3, 4, 2, 4, 5]].unflatten(-1, (3, 3))


def through_lens(camera_model, points, K, size):
    """Where points land at a focal length of one, [N, 2], and the Jacobians of that, [N, 2, 3]."""
    sideways, z = points[:, :2], points[:, 2:]
    if camera_model == "ortho":
        return sideways, torch.eye(2, 3).to(points).expand(len(points), 2, 3)
    if camera_model == "pinhole":
        focal, principal = K.diagonal()[:2], K[:2, 2]
        margin = 0.3 * size / 2 / focal
        slopes = torch.clamp(sideways / z, -principal / focal - margin, (size - principal) / focal + margin)
        return sideways / z, torch.cat([torch.eye(2).to(z) / z[..., None], (-slopes / z)[..., None]], -1)
    # A step outward changes the angle off the axis, and a step around the axis turns the image.
    radius = sideways.norm(dim=1, keepdim=True)
    outward, angle = sideways / radius, torch.atan2(radius, z)
    around = torch.stack([-outward[:, 1], outward[:, 0]], 1)
    angle_slope = torch.cat([z * outward, -radius], 1) / points.square().sum(1, keepdim=True)
    turn_slope = torch.nn.functional.pad(around, (0, 1)) * angle / radius
    return outward * angle, outward[..., None] * angle_slope[:, None] + around[..., None] * turn_slope[
        :, None
    ]


def dense_blend(centers, precisions, peaks, features, width, height, absgrad=None):
    """Gaussians in order, nearest first -> [H, W, features], and the transmittance [H, W, 1]."""
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    offsets = torch.stack([columns, rows], -1).reshape(-1, 1, 2).to(centers) + 0.5 - centers
    if absgrad is not None and absgrad.requires_grad:
        for_each_pixel = absgrad.expand_as(offsets)
        for_each_pixel.register_hook(torch.abs)
        offsets = offsets + (for_each_pixel - for_each_pixel.detach())
    distances = torch.einsum("pni,nij,pnj->pn", offsets, precisions, offsets)
    alphas = (peaks * torch.exp(-0.5 * distances)).clamp(max=0.99)
    alphas = alphas * (alphas >= 1 / 255)
    alphas = alphas * (torch.cumprod(1 - alphas, 1) > 1e-4)
    transmittance = torch.cumprod(torch.nn.functional.pad(1 - alphas, (1, 0), value=1), 1)
    image = (alphas * transmittance[:, :-1]) @ features
    return image.unflatten(0, (height, width)), transmittance[:, -1:].unflatten(0, (height, width))


def dense_rasterize(*arguments, **options):
    return dense_rasterize_with_details(*arguments, **options)[:3]


def dense_rasterize_with_details(
    means, quats, scales, opacities, colors, viewmats, Ks, width, height,
    background=None, screen_offsets=None, sh_degree=None, inverse_depth=False, antialiased=False, near=0.01,
    covars=None, far=math.inf, eps2d=0.3, radius_clip=0, camera_model="pinhole", absgrad=None,
):  # fmt: skip
    if covars is None:
        covars = covariances(quats, scales)
    else:
        covars = symmetric(covars if covars.dim() == 2 else upper_triangles(covars))
    size = means.new_tensor([width, height])
    views = []
    for camera, (viewmat, K) in enumerate(zip(viewmats, Ks, strict=True)):
        rotation, translation = viewmat[:3, :3], viewmat[:3, 3]
        points = means @ rotation.T + translation
        order = points[:, 2].argsort(stable=True)
        order = order[(points[order, 2] >= near) & (points[order, 2] <= far)]
        points = points[order]
        z, focal, principal = points[:, 2:], K.diagonal()[:2], K[:2, 2]
        landed, jacobians = through_lens(camera_model, points, K, size)
        centers, jacobians = landed * focal + principal, focal[:, None] * jacobians @ rotation
        if screen_offsets is not None:
            centers = centers + screen_offsets[camera, order]

        sharp = jacobians @ covars[order] @ jacobians.mT
        blurred = sharp + eps2d * torch.eye(2).to(means)
        peak = opacities[order]
        if antialiased:
            peak = peak * (sharp.det() / blurred.det()).clamp(min=0.005**2).sqrt()
        reach = (2 * (255 * peak[:, None]).log() * blurred.diagonal(dim1=1, dim2=2)).detach().sqrt()
        large = reach.ceil().amax(1) > radius_clip  # false where too faint to reach anything
        seen = large & ((centers - size / 2).abs() < size / 2 + reach).all(1)

        color = colors[order]
        if colors.dim() == 3:
            degree = math.isqrt(colors.shape[1]) - 1 if sh_degree is None else sh_degree
            rays = means[order] + torch.linalg.solve(rotation, translation)
            basis = harmonics(degree, torch.nn.functional.normalize(rays, dim=-1))
            color = ((basis[..., None] * color[:, : basis.shape[1]]).sum(1) + 0.5).clamp(min=0)

        features = torch.cat([color, 1 / z if inverse_depth else z], 1)
        tap = None if absgrad is None else absgrad[camera, order]
        blended, left = dense_blend(centers, blurred.inverse(), peak * large, features, width, height, tap)
        image = blended[..., :-1]
        if background is not None:
            image = image + left * (background[camera] if background.dim() == 2 else background)

        details = [
            values.new_zeros(len(means), *values.shape[1:]).index_copy(0, order[seen], values[seen])
            for values in (reach.ceil().int(), centers, z[:, 0])
        ]
        views.append((image, blended[..., -1], 1 - left[..., 0], *details))
    return tuple(torch.stack(parts) for parts in zip(*views, strict=True))
