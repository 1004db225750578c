"""Paint a 3D Gaussian splat in the style of a picture, shape as well as colour.

Nothing here imports torch, so that `gsst --help` is quick. Public names load on first use, and
`torch.ops.gsst.*` is registered as soon as both torch and gsst are imported, in either order.
"""

import signal
import sys

# Until gsst's own programs have loaded, Ctrl-C ends them quietly. No other program is touched.
if sys.argv and sys.argv[0].rpartition("/")[2] in ("gsst", "gsst-stylize"):
    signal.signal(signal.SIGINT, signal.SIG_DFL)

from importlib import import_module

import lazy_loader
import wrapt

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

wrapt.register_post_import_hook(lambda _torch: import_module("gsst.ops"), "torch")
