"""One adapter for each kind of callable, and the only code that touches Numba's private API.

`events`, `hooks`, `patches` and `stores` import no Numba, so they can be set up before the program imports it.
"""
