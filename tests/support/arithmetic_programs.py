"""Compare what `on_miss="interpret"` runs with plain Numba's machine code, on functions that are made from a seed.

`python -m arithmetic_programs FIRST LAST SHARE` does so for those seeds, and for that share of all single operations
with all types. It prints the number of functions that ran as Python, the number of the others, and the differences.
The functions keep clear of what the table in docs/interpret.md lists, except for the last digits of a float.
"""

# ruff: noqa: SIM905
import collections
import copy
import gc
import itertools
import json
import math
import random
import re
import sys
import warnings

import numba
import numpy as np

from jitwarm.interpret.translation import Translation
from jitwarm.interpret.values import Obstacle, boxed
from jitwarm.targets.cpu.jit_request import JitRequest

KINDS = [np.dtype(each).type for each in "? i1 u1 i4 u4 i8 u8 f4 f8 c16".split()]
USUAL_KINDS = [np.bool_, np.uint8, np.int32, np.int64, np.int64, np.uint64, np.float32, np.float64, np.float64]
INTEGERS = [0, 1, -1, 2, -3, 7, 100, 127, -128, 255, 70_000, 2**31 - 1, -(2**31), 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 0.1, -8.0, 1e3, -1e3, 1e30, 1e308, 5e-324, np.inf, -np.inf, np.nan]
CONSTANTS = ["0", "1", "2", "3", "-1", "True", "False", "0.5", "-2.0", "1e308", "4611686018427387904", "LIMIT"]

# In these, {0} and {1} are operands. `small` keeps a float within what an integer holds.
EXACT = [
    *(f"({{0}} {sign} {{1}})" for sign in "+ - * / // % & | ^ < <= > >= == != and or".split()),
    *(f"({sign}{{0}})" for sign in ("-", "+", "~", "not ")),
    *(f"({{0}} {sign} np.{kind}(np.int8(small({{1}})) & 31))" for sign in ("<<", ">>") for kind in ("int8", "uint64")),
    *(f"({{0}} ** {power})" for power in (0, 2, 3, -1, -2, "np.int8(small({1}))")),
    *(f"{name}({{0}})" for name in "abs float bool np.float32 np.float64 np.abs np.isnan np.isinf np.isfinite".split()),
    *(f"{name}(small({{0}}))" for name in "int round math.floor math.ceil math.trunc np.int8 np.int64".split()),
    *(f"math.{name}({{0}})" for name in "sqrt fabs isnan isinf isfinite".split()),
    *("min({0}, {1})", "max({0}, {1})", "max({0}, 1, {1})", "({0} if {1} else 1)", "np.sqrt({0})"),
    *("{0}.real", "{0}.imag", "Pair({0}, b={1})", "math.copysign({0}, 1 - 2 * ({1} < 0))"),
]
MATH = "exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc"
ROUNDED = [
    *(f"math.{name}({{0}})" for name in f"{MATH} degrees radians".split()),
    *(f"np.{name}({{0}})" for name in "exp expm1 log log1p log2 log10 sin cos tan tanh".split()),
    *(f"{name}({{0}}, {{1}})" for name in ("math.atan2", "math.pow", "np.arctan2", "np.hypot")),
    *("(float({0}) ** {1})", "({0} ** 0.5)", "({0} ** np.float32({1}))"),
]
# And in these they are arrays.
WHOLE = [
    *(f"({{0}} {sign} {right})" for sign in "+ - * / ** & | ^ < == !=".split() for right in ("{1}", "2", "0.5")),
    *(f"np.{name}({{0}})" for name in "abs sqrt exp log tanh isnan sum min max any all zeros_like ones_like".split()),
    *(f"{{0}}.{name}()" for name in "sum min max any all copy".split()),
    *("(-{0})", "(~{0})", "({0} + {1} - {0})", "{0}.astype(np.float32)", "np.empty_like({0}, np.int8).dtype"),
    *("np.full({0}.shape, {1}[1])", "np.zeros((2, len({0})), {1}.dtype).T", "np.ones(2, dtype=numba.int8)"),
    *("np.empty({0}.size).shape", "np.arange(1, len({0}), 2)", "{0}[::-2]", "{0}[np.arange(2)]", "{0}[{0} > 0]"),
]
Pair = collections.namedtuple("Pair", "a b")


@numba.njit
def small(x):
    return x if -100 < x < 100 else x != x


def value(kind, pick):
    if kind is np.complex128:
        return complex(pick(FLOATS), pick(FLOATS))
    return np.array(pick(FLOATS if issubclass(kind, np.floating) else INTEGERS)).astype(kind)[()]


def arguments(kinds, generator, count):
    """A kind in a list stands for an array."""

    def make(kind):
        if isinstance(kind, list):
            return np.array([value(kind[0], generator.choice) for _ in range(4)])
        return value(kind, generator.choice)

    return [tuple(map(make, kinds)) for _ in range(count)]


def program(seed):
    """Branches and loops that give a variable values of several types, a callee, and writes to an array."""
    generator = random.Random(seed)
    pick = generator.choice
    forms = [each for each in EXACT if not re.search("Pair|real|imag", each)]
    forms = [
        each for each in forms if generator.random() < (0.2 if re.search(r"[&|^~]|np\.(is|abs|sqrt)", each) else 1)
    ]

    def expression(names, depth):
        if not depth or generator.random() < 0.2:
            return pick(names if generator.random() < 0.8 else CONSTANTS)
        return pick(forms).format(expression(names, depth - 1), expression(names, depth - 1))

    def statements(names, depth):
        for _ in range(generator.randint(1, 3)):
            target, first, second = pick("xyt"), expression(names, 2), expression(names, 1)
            head = pick([f"if {second}:", "for i in range(len(a)):", "for i, y in enumerate(a):", "while n < 2:"])
            if depth and generator.random() < 0.4:
                yield from (head, "    n += 1")
                inner = [*names, "i", "a[i]"] if head.startswith("for") else names
                yield from (f"    {line}" for line in statements(inner, depth - 1))
            else:
                yield pick(
                    [
                        f"{target} = {first}",
                        f"{target} {pick('+-*')}= {first}",
                        f"x, t = t, {second}",
                        f"{target} = inner({second})",
                        f"{target} = inner(q={second}, p=x)",
                        f"a[{pick(['0', '-1', '1:3'])}] = abs(small({first}))",
                        f"if {second}: return {first}, t",
                        f"if {second} > 3: raise ValueError('too large')",
                    ]
                )

    def options():
        return pick(["", "", "error_model='numpy'", "error_model='python'"])

    lines = [
        pick([f"@njit({options()})", "@numba.extending.register_jitable"]),
        f"def inner(p, q={pick(CONSTANTS)}): return {expression(['p', 'q'], 2)}",
        f"@njit({options()})",
        "def f(x, y, a):",
        f"    n, t = 0, {pick(CONSTANTS)}",
        *(f"    {line}" for line in statements(["x", "y", "t", "a[0]"], 2)),
        "    return x, t",
    ]
    kinds = pick(USUAL_KINDS), pick(USUAL_KINDS), [pick(USUAL_KINDS)]
    return "\n".join(lines), arguments(kinds, generator, 40), False


def single_operations(share):
    """That share of all the pairs of a form and its operands' types."""
    generator = random.Random(0)
    for first, second in itertools.product(KINDS, KINDS):
        for forms, kinds in ((EXACT, (first, second)), (ROUNDED, (first, second)), (WHOLE, ([first], [second]))):
            for form in forms:
                if (first is second or "{1}" in form) and generator.random() < share:
                    text = f"@njit(error_model={generator.choice(['python', 'numpy'])!r})\n"
                    text += f"def f(x, y): return {form.format('x', 'y')}"
                    yield text, arguments(kinds, generator, 200), forms is not EXACT


def define(text):
    namespace = {"__name__": __name__, "math": math, "np": np, "numba": numba, "njit": numba.njit}
    exec(text, namespace := namespace | {"Pair": Pair, "LIMIT": 3, "small": small})
    return namespace["f"]


def outcome(function, args):
    """With the arguments, which the call may have changed."""
    args = copy.deepcopy(args)
    try:
        return boxed(function(*args)), args
    except numba.TypingError:
        raise
    except Exception as error:
        return repr(error), args


def agree(first, second, digits):
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(agree, first, second, itertools.repeat(digits)))
    if isinstance(first, np.ndarray):
        forms = [(each.dtype, each.shape, each.flags.c_contiguous) for each in (first, second)]
        return forms[0] == forms[1] and agree(tuple(first.flat), tuple(second.flat), digits)
    is_close = digits and isinstance(first, float | np.floating) and math.isclose(first, second, rel_tol=10**-digits)
    return is_close or repr(first) == repr(second)


def difference(text, calls, is_rounded):
    """Empty if there is none. Raises `Obstacle`, or the error with which Numba rejects the function."""
    as_python = Translation(JitRequest(define(text), tuple(map(numba.typeof, calls[0])))).call.run
    compiled = define(text)
    digits = is_rounded and (6 if "float32" in f"{text}{list(map(numba.typeof, calls[0]))}" else 14)
    for args in calls:
        if not agree(found := outcome(as_python, args), expected := outcome(compiled, args), digits):
            return f"{text}\nwith {args!r}\ngives {found!r},\nnot {expected!r}"[:2000]
    return ""


def main(first, last, share):
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    found, waiting = [], 0
    for case in itertools.chain(map(program, range(int(first), int(last))), single_operations(float(share))):
        try:
            found.append(difference(*case))
        except (Obstacle, numba.TypingError):
            waiting += 1
        gc.freeze()  # collecting what Numba keeps would take a fifth of the time
    print(json.dumps([len(found), waiting, list(filter(None, found))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
