"""Manifests: reading and writing the files, and finding the callables that they name."""
