"""`jitwarm native`: turn a manifest into a package that runs without Numba. The engine does not import this."""
