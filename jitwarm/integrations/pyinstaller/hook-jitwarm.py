"""What PyInstaller has to collect for an application that imports jitwarm."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# An application has no use for these, and they would bring in click, rich, pytest and Dask.
_UNUSED = ("jitwarm.__main__", "jitwarm.cli", "jitwarm.integrations", "jitwarm.report")

# jitwarm imports most of its modules by name, when they are first needed.
hiddenimports = collect_submodules("jitwarm", filter=lambda name: not name.startswith(_UNUSED))
# Only an application that reads a remote needs fsspec, which brings in every package that it can work with.
# Likewise, only an application that imports numba-cuda-mlir itself needs that package's hundreds of megabytes.
excludedimports = ["fsspec", "numba_cuda_mlir"]
# Every key holds a digest of the engine's source files.
datas = collect_data_files("jitwarm", include_py_files=True, includes=["**/*.py"])
