"""jitwarm inside pytest, Dask and IPython."""
