"""jitwarm inside pytest, Dask, IPython, Prometheus and PyInstaller."""
