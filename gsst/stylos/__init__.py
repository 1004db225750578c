"""Stylos: photos and a style image in, a stylized splat out, in one forward pass.

Public names load on first use, so that importing the settings does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
