"""Strict mode, logs and statistics: the subscribers to events. Importing them does not import Numba."""
