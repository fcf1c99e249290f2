import platform
import shutil
import sys

import pytest

CAN_BUILD = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64") and shutil.which("cc")


def pytest_runtest_setup():
    if not CAN_BUILD:
        pytest.skip("`jitwarm native` needs Linux and a C compiler")
