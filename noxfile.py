"""`nox` runs the tests on the oldest, a middle and the newest Numba, with each Python that the release supports.

`nox -s windows` and `nox -s arm` run the store's cases on those builds, from Linux on x86-64. See docs/platforms.md.
"""

import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["tests"]

NUMBAS = {
    "oldest": ("numba==0.59.*", "3.10 3.11 3.12"),
    "middle": ("numba==0.63.*", "3.10 3.11 3.12 3.13 3.14"),
    "newest": ("numba", "3.10 3.11 3.12 3.13 3.14 3.14t 3.15 3.15t"),
}
EMULATED_PYTHON = "3.12"
EMULATED_TESTS = "tests/test_platform.py", "tests/cache/test_cases.py", "-m", "", "-k", "platform or test_case[store-"
ARM_COMPILER = "aarch64-linux-gnu-gcc"  # for `jitwarm native`
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu")


@nox.session
@nox.parametrize(
    ("python", "numba"),
    [
        nox.param(python, numba, id=f"{name}-{python}")
        for name, (numba, pythons) in NUMBAS.items()
        for python in pythons.split()
    ],
)
def tests(session: nox.Session, numba: str) -> None:
    session.install("-e", ".[test]", numba)
    session.run("python", "-m", "compileall", "-q", "jitwarm")  # the programs of the tests write no bytecode
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python=EMULATED_PYTHON)
def windows(session: nox.Session) -> None:
    """The store's cases on the Windows builds of Python and Numba, under Wine."""
    _require(session, shutil.which("wine"), "wine wine64")
    root = _install(session, "win-64", "x86_64-pc-windows-msvc", "Lib/site-packages")
    (root / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)  # it calls a function that Wine 8 lacks
    env = {
        "WINEPREFIX": str(root.parent / "wine"),
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
        "WINEPATH": rf"Z:{root};Z:{root}\Library\bin",
        "WINEDEBUG": "-all",
    }
    session.run("wine", "winecfg", "-v", "win10", env=env, external=True)
    # Under Wine, Python does not start if its standard streams are files. So it gets pipes.
    piped = "bash", "-o", "pipefail", "-c", ': | wine "$@" 2>&1 | cat', "wine"
    _test(session, *piped, root / "python.exe", env=env)


@nox.session(python=EMULATED_PYTHON)
def arm(session: nox.Session) -> None:
    """The store's cases on the Arm builds of Python and Numba, under QEMU."""
    present = shutil.which("qemu-aarch64-static") and shutil.which(ARM_COMPILER) and ARM_LIBRARIES.exists()
    _require(session, present, "qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross libstdc++6-arm64-cross")
    root = _install(session, "linux-aarch64", "aarch64-manylinux_2_28", f"lib/python{EMULATED_PYTHON}/site-packages")
    # This script becomes `sys.executable`, so the processes that the tests start are emulated too.
    script = root / "bin" / "python-emulated"
    script.write_text(f'#!/bin/sh\nexec qemu-aarch64-static -0 "$0" "{root}/bin/python{EMULATED_PYTHON}" "$@"\n')
    script.chmod(0o755)
    _test(session, script, env={"QEMU_LD_PREFIX": str(ARM_LIBRARIES), "CC": ARM_COMPILER})


def _require(session: nox.Session, present: object, packages: str) -> None:
    if not present:
        session.error(f"this needs the Debian packages {packages}")


def _install(session: nox.Session, conda_platform: str, wheel_platform: str, site_packages: str) -> Path:
    """Install another platform's Python with jitwarm in it, and return its folder."""
    # Two levels down, or that Python would find the session's pyvenv.cfg and take it for its own.
    root = Path(session.virtualenv.location).resolve() / "emulated" / conda_platform
    if not root.exists():
        python = "--platform", conda_platform, "-c", "conda-forge", f"python={EMULATED_PYTHON}"
        session.run("micromamba", "create", "-q", "-y", "-p", root, *python, external=True)
    session.install("uv")
    # The session's own Python is of the same version, so it can compile the bytecode without the emulator.
    place = "--target", root / site_packages, "--python-platform", wheel_platform, "--compile-bytecode"
    session.run("uv", "pip", "install", "-q", *place, "--reinstall-package", "jitwarm", ".", "pytest", "pytest-xdist")
    return root


def _test(session: nox.Session, *python: str | Path, env: dict[str, str]) -> None:
    session.run(*python, "-m", "pytest", "-q", *(session.posargs or EMULATED_TESTS), env=env, external=True)
