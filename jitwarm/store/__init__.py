"""Bytes under keys, in a folder that many processes share. Nothing here knows about Numba."""
