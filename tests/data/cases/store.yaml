# Small programs on which a compile cache goes wrong. test_store_cases.py explains the format.
# Every .py file starts with: numpy as np, numba, njit, prange.

# A hit must never be a wrong answer.

edited-callee:
  files:
    rates.py: |
      @njit
      def rate(x): return 2 * x
    main.py: |
      from rates import rate
      @njit
      def price(x): return rate(x)
      print(price(10))
  steps:
    - {prints: "20"}
    - write:
        rates.py: |
          @njit
          def rate(x): return 3 * x
      prints: "30"
    - {prints: "30", warm: true}

edited-callee-with-cache-true:
  files:
    rates.py: |
      @njit(cache=True)
      def rate(x): return 2 * x
    main.py: |
      from rates import rate
      @njit(cache=True)
      def price(x): return rate(x)
      print(price(10))
  steps:
    - {prints: "20"}
    - write:
        rates.py: |
          @njit(cache=True)
          def rate(x): return 3 * x
      prints: "30"

changed-global:
  files:
    main.py: |
      import os
      GAIN = int(os.environ["GAIN"])
      @njit
      def amplify(x): return GAIN * x
      print(amplify(10))
  steps:
    - {env: {GAIN: "5"}, prints: "50"}
    - {env: {GAIN: "7"}, prints: "70"}
    - {env: {GAIN: "5"}, prints: "50", warm: true}

edited-overload:
  files:
    ext.py: |
      from numba.extending import overload_method
      @overload_method(numba.types.Array, "score")
      def score(a): return lambda a: a.size + 1
    main.py: |
      import ext
      @njit
      def grade(a): return a.score()
      print(grade(np.zeros(3)))
  steps:
    - {prints: "4"}
    - write:
        ext.py: |
          from numba.extending import overload_method
          @overload_method(numba.types.Array, "score")
          def score(a): return lambda a: a.size + 2
      prints: "5"
    - {prints: "5", warm: true}

one-function-two-options:
  files:
    main.py: |
      def missing(x): return x != x
      loose, exact = njit(fastmath=True)(missing), njit(missing)
      loose(1.0)
      print(exact(np.nan))
  steps:
    - {prints: "True"}
    - {prints: "True", warm: true}

inherited-fastmath:
  files:
    main.py: |
      import sys
      @njit
      def missing(x): return x != x
      @njit(fastmath=True)
      def hot(x): return missing(x)
      print(hot(1.0) if sys.argv[1] == "hot" else missing(np.nan))
  steps:
    - {args: hot, prints: "False"}
    - {args: plain, prints: "True"}

closures-from-two-processes:
  files:
    main.py: |
      import sys
      def make(k):
          @njit
          def scale(x): return k * x
          return scale
      two, three = make(2), make(3)
      @njit
      def both(x): return two(x), three(x)
      print(globals()[sys.argv[1]](10))
  steps:
    - {args: two, prints: "20"}
    - {args: three, prints: "30"}
    - {args: both, prints: "(20, 30)"}
    - {args: both, prints: "(20, 30)", warm: true}

# What was saved must load without a crash.

recursion-into-another-overload:
  files:
    main.py: |
      @njit
      def depth(n): return 0 if n <= 0 else 1 + depth(n - 1)
      print(depth(np.int32(5)))
  steps:
    - {prints: "5"}
    - {prints: "5", warm: true}

caller-of-stored-parallel:
  files:
    main.py: |
      import sys
      @njit(parallel=True)
      def inner(n):
          total = 0
          for i in prange(n): total += i
          return total
      @njit
      def outer(n): return inner(n)
      print(globals()[sys.argv[1]](100))
  steps:
    - {args: inner, prints: "4950"}
    - {args: outer, prints: "4950"}
    - {args: outer, prints: "4950", warm: true}

damaged-store:
  files:
    main.py: |
      @njit
      def square(x): return x * x
      print(square(3))
  steps:
    - {prints: "9"}
    - {damage: truncate, prints: "9"}
    - {damage: flip, prints: "9"}
    - {prints: "9", warm: true}

addresses-of-this-process:  # may compile each time; must stay right
  files:
    main.py: |
      import ctypes, ctypes.util
      cbrt = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase").cbrt
      cbrt.argtypes, cbrt.restype = [ctypes.c_double], ctypes.c_double
      TABLE = np.arange(200_000.0)
      @njit
      def root(i): return cbrt(TABLE[i])
      print(round(root(27), 9))
  steps:
    - {prints: "3.0"}
    - {prints: "3.0"}

# What was saved must be found again.

moved-project:
  files:
    main.py: |
      @njit
      def square(x): return x * x
      print(square(3))
  steps:
    - {prints: "9"}
    - {move: true, prints: "9", warm: true}

unrelated-edit:
  files:
    main.py: |
      @njit
      def square(x): return x * x
      print(square(3))
  steps:
    - {prints: "9"}
    - write:
        main.py: |
          @njit
          def square(x): return x * x
          print(square(4))  # only the caller changed
      prints: "16"
      warm: true

nan-default:
  files:
    main.py: |
      @njit
      def fill(x, value=np.nan): return value if x < 0 else x
      print(fill(1.0))
  steps:
    - {prints: "1.0"}
    - {prints: "1.0", warm: true}

function-as-argument:
  files:
    main.py: |
      @njit
      def apply(g, x): return g(x)
      @njit
      def negate(x): return -x
      print(apply(negate, 2))
  steps:
    - {prints: "-2"}
    - {prints: "-2", warm: true}

closure-over-jitted-function:
  files:
    main.py: |
      def twice(g):
          @njit
          def composed(x): return g(g(x))
          return composed
      @njit
      def step(x): return x + 1
      print(twice(step)(1))
  steps:
    - {prints: "3"}
    - {prints: "3", warm: true}

spawned-worker:
  files:
    main.py: |
      import multiprocessing
      @njit
      def square(x): return x * x
      def work(f, x):
          print(f(x))
          probe.report()
      if __name__ == "__main__":
          child = multiprocessing.get_context("spawn").Process(target=work, args=(square, 3))
          child.start()
          child.join()
  steps:
    - {prints: "9"}
    - {prints: "9", warm: true}

typed-containers:
  slow: true
  files:
    main.py: |
      from numba.typed import Dict, List
      @njit
      def size(items, table): return len(items) + len(table)
      table = Dict()
      table[1] = 2.0
      print(size(List([1.0, 2.0]), table))
  steps:
    - {prints: "3"}
    - {prints: "3", warm: true}

jitclass-and-structref:
  files:
    main.py: |
      from numba.experimental import jitclass, structref
      @jitclass([("n", numba.int64)])
      class Tally:
          def __init__(self, n): self.n = n
          def doubled(self): return 2 * self.n
      @structref.register
      class CellType(numba.types.StructRef): pass
      class Cell(structref.StructRefProxy): pass
      structref.define_proxy(Cell, CellType, ["n"])
      @njit
      def add(tally, cell): return tally.n + cell.n
      print(add(Tally(4), Cell(5)), Tally(4).doubled())
  steps:
    - {prints: "9 8"}
    - {prints: "9 8", warm: true}

ufuncs-and-cfunc:
  files:
    main.py: |
      @numba.vectorize
      def lazy(x): return x + 1
      @numba.vectorize(["float64(float64)", "float32(float32)"], target="parallel")
      def eager(x): return x * 2
      @numba.guvectorize(["(float64[:], float64[:])"], "(n)->()")
      def total(x, out): out[0] = x.sum()
      @numba.cfunc("float64(float64)")
      def callback(x): return x - 1
      x = np.ones(3)
      print(total(eager(lazy(x))), callback.ctypes(3.0))
  steps:
    - {prints: "12.0 2.0"}
    - {prints: "12.0 2.0", warm: true}
