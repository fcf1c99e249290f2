"""Signatures as text, and as Numba's types."""
