"""The Python side of `torch.ops.gsst.*`. Importing this package registers every operator."""

from gsst.ops import adam, batching, docs, edges, gcfm, library, match, rasterize, rotary, ssim, vgg, voxel

__all__ = ["adam", "edges", "gcfm", "library", "match", "rasterize", "rotary", "ssim", "vgg", "voxel"]

batching.batch_all_operators()
docs.attach()
