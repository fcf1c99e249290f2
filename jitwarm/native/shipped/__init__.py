"""The runtime of a package that `jitwarm native` has built. It needs only NumPy.

The build copies this folder into the package as `_jitwarm`, so its files import each other by relative names alone.
"""
