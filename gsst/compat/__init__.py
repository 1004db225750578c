"""Other rasterizers' interfaces over gsst's kernels. docs/compat.md lists every difference."""
