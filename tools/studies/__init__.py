"""The ablations and pictures in the docs."""
