"""Classes whose stand-ins need more than fields."""

import abc
import base64
import collections
import dataclasses
import enum
import functools
import logging
import math
import os
from http import HTTPStatus
from math import hypot
from typing import NamedTuple

import numba
import numpy as np
import units
from numba import njit

MESSAGES = {code: f"singular matrix {code}".upper() for code in range(3)}
SEEN = []
TOKEN = os.environ.get("SERVICE_TOKEN")
ENCODED = base64.b64encode(f"svc:{TOKEN}".encode()).decode()
ACCOUNT = int(os.environ.get("SERVICE_ACCOUNT", 0))
MISSING = object()
ROWS = np.ones(2, [("weight", float)])
GRID = np.asfortranarray(np.arange(4).reshape(2, 2))
GRID.flags.writeable = False
LOGGER = logging.getLogger(__name__)
COMPILER = numba.core.registry.cpu_target


def _even(n):
    return n == 0 or not _even(n - 1)


class Status(enum.IntEnum):
    OK = 0
    FAILED = 1

    @classmethod
    def _missing_(cls, value):
        return cls.FAILED


class Planet(enum.Enum):
    EARTH = 6.0, 2.0

    def __init__(self, mass, radius):
        self.density = mass / radius


class Unit(enum.Enum):
    METRE = 1, "m"

    def __new__(cls, number, symbol):
        member = object.__new__(cls)
        member._value_, member.symbol = number, symbol
        return member


class Vector(NamedTuple):
    x: float
    y: float

    def __mul__(self, factor):
        return scale(self, factor)

    def __lt__(self, other):
        return hypot(*self) < hypot(*other)

    def get(self, name, default=MISSING):
        LOGGER.debug("get %s", name)
        return getattr(self, name) * units.KM * ROWS["weight"].sum() if default is MISSING else default

    def grid(self):
        return GRID.ravel("K").tolist(), GRID.flags.writeable

    def status(self):
        SEEN.append(self)
        return Status.OK if _even(len(SEEN)) else Status(7)


Vector.ZERO, Vector.seen = Vector(0.0, 0.0), SEEN


class Angle(collections.namedtuple("Angle", "radians")):
    __slots__ = ()

    def __new__(cls, degrees=90.0):
        return super().__new__(cls, math.radians(degrees))

    def __repr__(self):
        return "an " + super().__repr__()


class Describable(abc.ABC):  # noqa: B024
    @functools.cached_property
    def description(self):
        return f"<{self}>"


class Failure(Describable, Exception):
    def __init__(self, code, *, limit):
        super().__init__(MESSAGES[code])
        self.limit = limit

    @property
    def limit(self):
        return self._limit

    @limit.setter
    def limit(self, value):
        self._limit = float(value)

    def status(self):
        return 500


class Singular(Failure):
    def __init__(self):
        super().__init__(1, limit=3)

    def status(self):
        return HTTPStatus.BAD_REQUEST.value


Failure.usual = Singular


@dataclasses.dataclass
class OutOfRange(Exception):
    index: int


class Private(collections.namedtuple("Private", "x")):
    compiler = COMPILER
    __eq__ = functools.partialmethod(lambda self, compiler, other: True, COMPILER)
    __hash__ = None

    def token(self):
        return TOKEN

    def encoded(self):
        return ENCODED

    def account(self):
        return ACCOUNT


class Key(enum.Enum):
    MAIN = 1


Key.text, Key.MAIN.text = "", TOKEN


@njit
def scale(vector, factor):
    return Vector(vector.x * factor, vector.y * factor)


@njit
def solve(angle):
    if angle.radians > 2:
        raise Singular()
    if angle.radians < 0:
        raise OutOfRange(3)
    return math.sin(angle.radians)
