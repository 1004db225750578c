"""Chains readers, methods and writers into whole jobs."""
