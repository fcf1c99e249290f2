import os
import tempfile
from pathlib import Path

import pytest
from remotes import warnings_in


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """A folder to push to, with a secret set."""
    pytest.importorskip("fsspec")
    monkeypatch.setenv("JITWARM_SECRET", "first secret")
    return tmp_path / "remote"


@pytest.fixture
def public_folder():
    """Unlike tmp_path, a folder that another user can reach."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture
def warnings(caplog):
    return lambda: warnings_in(caplog)
