"""`nox` runs the tests on the oldest, a middle and the newest Numba, with each Python that the release supports."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = True

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
# Numba 0.59 has no build for Python 3.13.
NUMBAS = {"oldest": ("numba==0.59.*", PYTHONS[:3]), "middle": ("numba==0.63.*", PYTHONS), "newest": ("numba", PYTHONS)}


@nox.session
@nox.parametrize(
    ("python", "numba"),
    [
        nox.param(python, numba, id=f"{name}-{python}")
        for name, (numba, pythons) in NUMBAS.items()
        for python in pythons
    ],
)
def tests(session: nox.Session, numba: str) -> None:
    session.install("-e", ".[test]", numba)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)
