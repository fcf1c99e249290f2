"""How jitwarm attaches to Numba. `inventory` lists every patch and private name that it relies on."""
