"""Make small Numba programs from a seed, out of the parts in tests/data/program-parts.yaml."""

import random
from pathlib import Path
from string import Template

import yaml

PARTS = yaml.safe_load((Path(__file__).parent / "data" / "program-parts.yaml").read_text())

IMPORTS = """\
import builtins, collections, contextvars, ctypes, decimal, enum, functools, importlib, logging, math, operator, os
import gc, pathlib, random, sys, threading, types, weakref
from types import ModuleType
import llvmlite.ir
from numba import types as nt
from numba.extending import (
    infer_getattr, intrinsic, lower_builtin, lower_cast, lower_getattr, models, overload, overload_attribute,
    overload_method, register_jitable, register_model, type_callable, typeof_impl,
)
from numba.core.imputils import lower_constant
answers = []
def call(f, *args):
    try: answers.append(f(*args))
    except (ArithmeticError, IndexError) as error: answers.append(type(error).__name__)
"""
VALUES = ["2", "2.0", "0.1", "-0.0", "np.nan", "1e308"]
INTEGERS = ["2", "3", "5", "7"]
BODIES = ["{} * {}", "{1} / {0}", "({0} + {1}) - {1} + {1}", "1.0 if {0} != {0} else 1.0 * {1}"]
OPTIONS = ["", "", "fastmath={'reassoc', 'nsz'}", "error_model='numpy'", "inline='always'", "nogil=True"]
ENDS = ["{} = None", "del {}", "importlib.reload(sys.modules[__name__])"]
# Each is undone before the next program.
SETTINGS = [
    "pass",
    "numba.config.BOUNDSCHECK = 1",
    "os.environ['NUMBA_BOUNDSCHECK'] = '1'",
    "os.environ['NUMBA_BOUNDSCHECK'] = '0'",
]


class Program:
    """One to three functions that call earlier ones and read a value each. Its module leaves a list of `answers`.

    Each choice has a name and a random number of its own, so that one can be changed while all others stay.
    """

    def __init__(self, seed, changed=None):
        self.seed, self.changed = seed, changed
        self.name = f"program_{seed}"
        self.choices = {}
        self.may_be_refused = False  # it does something that docs/store.md says cannot be stored
        self._droppable = []  # the globals whose values only compiled code may go on holding
        self._later = []  # statements that may come between two calls
        count = random.Random(seed).choice([1, 1, 1, 1, 1, 1, 2, 2, 2, 3])
        lines = [line for n in range(count) for line in self._function(n)]
        self.definitions = IMPORTS + "".join(line.rstrip("\n") + "\n" for line in lines if line)
        self.text = self.definitions + "".join(f"{line}\n" for line in self._calls(count))
        self.functions = [f"f{n}" for n in range(count)]

    def with_one_change(self):
        """Mostly of a value, since that leaves the code as it is and is the hardest to notice."""
        weights = [8 if name.startswith("value") else 4 if name == "setting" else 1 for name in self.choices]
        return Program(self.seed, random.Random(f"{self.seed} change").choices(list(self.choices), weights)[0])

    def _pick(self, name, options):
        options = list(options)
        number = random.Random(f"{self.seed} {name}").randrange(len(options))
        self.choices[name] = options[(number + (name == self.changed)) % len(options)]
        return self.choices[name]

    def _happens(self, name, chance):
        return random.Random(f"{self.seed} {name}").random() < chance

    def _function(self, n):
        def fill(text, **more):
            return Template(text).substitute(n=n, id=f"name_{self.seed}_{n}", **more)

        if self._happens(f"extension {n}", 0.6):
            k = self._pick(f"value {n}", INTEGERS)
            holder = PARTS["state"][self._pick(f"state {n}", PARTS["state"])]
            reader = PARTS["extensions"][self._pick(f"extension {n}", PARTS["extensions"])]
            extension = fill(reader["setup"], read=fill(holder["read"]), type=fill(PARTS["type"]))
            self.may_be_refused |= reader.get("proved", False) and holder.get("opaque", False)
        else:
            k = self._pick(f"value {n}", VALUES)
            holder = reader = PARTS["direct"][self._pick(f"reading {n}", PARTS["direct"])]
            extension = ""
        if "write" in holder:
            self._later.append((fill(holder["write"], k=11), reader.get("proved", reader.get("read once", False))))
        if "drop" in holder:
            self._droppable.append(fill(holder["drop"]))
        inner = self._pick(f"callee {n}", ["x", *(f"f{m}(x)" for m in range(n) for _ in range(3))]) if n else "x"
        body = self._pick(f"body {n}", BODIES).format("a", "b")
        wrapper = self._pick(f"wrapper {n}", PARTS["wrappers"]) if self._happens(f"wrapped {n}", 0.4) else "none"
        statements = (
            f"a = {inner}",
            fill(reader.get("before", "")),
            f"b = {fill(reader['read'], k=k)}",
            f"return {body}",
        )
        return [
            fill(holder.get("setup", ""), k=k),
            extension,
            f"def p{n}(x):",
            *(f"    {line}" for line in statements if line),
            f"def other{n}(x): return x + 1",
            fill(PARTS["wrappers"][wrapper], options=self._pick(f"options {n}", OPTIONS)),
        ]

    def _calls(self, count):
        order = list(range(count))
        if count > 1:
            random.Random(self._pick("order", range(4)) + self.seed).shuffle(order)
        lines = [f"call(f{n}, 0.0); call(f{n}, 1e-3)" for n in order]
        if self._happens("a further call", 0.15):
            last = f"f{order[0]}"
            further = [f"call({last}, 3)", f"{last}.recompile(); call({last}, 3.0)", f"call(njit(p{order[0]}), 3.0)"]
            lines.insert(self._pick("place of the call", [1, 0]), self._pick("further call", further))
        if self._later and self._happens("a write", 0.7 if len(lines) > 1 else 0.1):
            write, proved = self._pick("write", self._later)
            lines.insert(self._pick("place of the write", [1, 0, len(lines)]), write)
            self.may_be_refused |= proved
        if self._happens("a setting", 0.1):
            check = self._pick("boundscheck", ["", "boundscheck=True"])
            lines.append(f"call(njit({check})(lambda a: a[2]), np.arange(4.0)[:2])")
            lines.insert(self._pick("place of the setting", [0, len(lines) - 1]), self._pick("setting", SETTINGS))
        return lines + (self._ends_of_lives(count) if self._droppable or self._happens("an end", 0.3) else [])

    def _ends_of_lives(self, count):
        """Let go of values and functions, call what remains, and note which of them are still alive."""
        names = [*self._droppable, *(f"f{n}" for n in range(count - 1))]
        end = self._pick("end", ENDS)
        if "reload" in end:  # it makes everything anew, and keeps what the first run left under other names
            self.may_be_refused = True
            end = f"if 'again' not in globals(): again = True; kept = answers, last; {end}; answers, last = kept"
        values = f"[each[0] if type(each) is tuple else each for each in ({''.join(f'{name}, ' for name in names)})]"
        return [
            f"last = f{count - 1}; watched = list(map(weakref.ref, {values}))",
            end if "reload" in end else "; ".join(end.format(name) for name in names),
            "gc.collect(); litter = [np.full(200_000, -1.0) for _ in range(3)]; del litter",
            f"answers.append([each() is not None for each in watched[:{len(self._droppable)}]])",
            "call(last, 0.0); call(last, 1e-3)",
        ]
