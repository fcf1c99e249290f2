# A load that differs from a compile, or a compile that should be a load. `prints` is what plain Numba prints.
generator-options-change-under-a-consumer:
  files:
    main.py: |
      import sys
      @njit(error_model=sys.argv[1])
      def ratios(a):
          for x in a: yield 1.0 / x
      @njit
      def total(g):
          s = 0.0
          for v in g: s += v
          return s
      @njit
      def f(a): return total(ratios(a))
      try: print(f(np.array([1.0, 0.0])))
      except ZeroDivisionError: print("ZeroDivisionError")
  steps:
  - args: numpy
    prints: inf
  - args: python
    prints: ZeroDivisionError
module-array-becomes-read-only:
  files:
    data.py: |
      import sys
      np.save("t.npy", np.zeros(200_000))
      TABLE = np.load("t.npy", mmap_mode=sys.argv[1])
    main.py: |
      import data
      @njit
      def bump(i):
          data.TABLE[i] += 1
          return data.TABLE[i]
      try: print(bump(3))
      except numba.TypingError: print("TypingError")
  steps:
  - args: r+
    prints: '1.0'
  - args: r
    prints: TypingError
ctypes-then-cffi-function-as-argument:
  needs: [cffi]
  files:
    main.py: |
      import ctypes, cffi, sys
      if sys.argv[1] == "ctypes":
          cos = ctypes.CDLL("libm.so.6").cos; cos.restype, cos.argtypes = ctypes.c_double, [ctypes.c_double]
      else:
          ffi = cffi.FFI(); ffi.cdef("double cos(double);"); libm = ffi.dlopen("m"); cos = libm.cos
      @njit
      def apply(fn, x): return fn(x)
      try: print(apply(cos, 0.0))
      except Exception as e: print(type(e).__name__)
  steps:
  - args: ctypes
    prints: '1.0'
  - args: cffi
    prints: '1.0'
stencil-neighborhood-is-assigned:
  files:
    main.py: |
      import sys
      @numba.stencil
      def k(a): return a[-1] + a[1]
      n = int(sys.argv[1]); k.neighborhood = ((-n, n),)
      print(k(np.arange(7)))
  steps:
  - args: '1'
    prints: '[ 0  2  4  6  8 10  0]'
  - args: '2'
    prints: '[0 0 4 6 8 0 0]'
defaults-patched-after-decoration:
  files:
    main.py: |
      import sys
      @njit
      def g(x, k=int(sys.argv[1])): return x * k
      g.py_func.__defaults__ = (3,)
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: '2'
    prints: '20'
  - args: '3'
    prints: '30'
scipy-is-there-but-does-not-import:
  needs: [scipy]
  files:
    main.py: |
      import sys
      if sys.argv[1] == "broken":  # as after a failed upgrade
          sys.modules["scipy.linalg"] = sys.modules["scipy.linalg.cython_blas"] = None
      @njit
      def f(a): return np.convolve(a, a)
      print(f(np.arange(3.0)))
  steps:
  - args: fine
    prints: '[0. 0. 1. 4. 4.]'
  - args: broken
    prints: '[0. 0. 1. 4. 4.]'
boundscheck-turned-on-mid-process:
  files:
    main.py: |
      import os, sys
      a, ok, bad = np.arange(10.0)[:3], np.array([1]), np.array([5])
      @njit
      def first(a, i): return np.take_along_axis(a, i, 0)
      @njit
      def second(a, i): return np.take_along_axis(a, i, 0) + 1
      if sys.argv[1] == "late":
          first(a, ok)
          os.environ["NUMBA_BOUNDSCHECK"] = "1"  # as monkeypatch.setenv in one test
      try: print(second(a, bad))
      except IndexError: print("IndexError")
  steps:
  - args: late
    prints: '[6.]'
  - args: start
    env:
      NUMBA_BOUNDSCHECK: '1'
    prints: IndexError
numba-itself-is-patched:
  files:
    main.py: |
      import sys
      import numba.np.arraymath as m
      if sys.argv[1] == "patched":  # a hot fix, with the version unchanged
          m._median_inner = numba.extending.register_jitable(lambda a, n, *rest: np.sort(a)[(n - 1) // 2] * 1.0)
      @njit
      def f(a): return np.median(a)
      print(f(np.arange(4.0)))
  steps:
  - args: stock
    prints: '1.5'
  - args: patched
    prints: '1.0'
llvm-option-set-by-the-program:
  files:
    main.py: |
      import sys, llvmlite.binding as llvm
      for option in sys.argv[1:]: llvm.set_option("", "-" + option)
      @njit(fastmath=True)
      def total(a):
          s = np.float32(0)
          for i in range(a.size): s += a[i]
          return s
      a = np.ones(1024, np.float32); a[0] = 2**24
      print(total(a) == 2**24)
  steps:
  - prints: 'False'
  - args: force-vector-width=1 force-vector-interleave=1
    prints: 'True'
as-numba-type-is-registered:
  files:
    main.py: |
      import sys
      if sys.argv[1] == "single": numba.extending.as_numba_type.register(float, numba.float32)
      @njit
      def f(x): return isinstance(x, float)
      print(f(np.float32(1)))
  steps:
  - args: double
    prints: 'False'
  - args: single
    prints: 'True'
objmode-reads-a-graph-of-dicts:
  needs: [numba>=0.61]  # before that, Numba itself prints the graph, which never ends
  files:
    main.py: |
      import resource
      resource.setrlimit(resource.RLIMIT_CPU, (15, 15)); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
      CITIES = {i: {"name": f"c{i}", "roads": []} for i in range(25)}
      for i, city in CITIES.items():  # a 5 x 5 grid
          city["roads"] += [CITIES[j] for j in (i - 5, i + 5, i - 1, i + 1) if 0 <= j < 25]
      @njit
      def degree(i):
          with numba.objmode(n="int64"):
              n = len(CITIES[i]["roads"])
          return n
      print(degree(12))
  steps:
  - prints: '4'
recursion-limit-set-while-a-thread-compiles:
  files:
    main.py: |
      import sys, threading, time
      @njit
      def f(a): return np.sort(a).sum()
      t = threading.Thread(target=f, args=(np.ones(3),)); t.start()
      while not probe.passes.count: time.sleep(0.01)
      sys.setrecursionlimit(20000)
      t.join()
      def depth(n): return n and 1 + depth(n - 1)
      try: print(depth(5000))
      except RecursionError: print("RecursionError")
  steps:
  - prints: '5000'
test-mocks-open-around-a-first-call:
  files:
    main.py: |
      from unittest import mock
      @njit
      def double(x): return 2 * x
      def load(path):
          with open(path) as f: return double(int(f.read()))
      njit(lambda: 0)()
      with mock.patch("builtins.open", mock.mock_open(read_data="21")) as m:
          print(load("n.txt"), "calls of open:", m.call_count)
  steps:
  - prints: '42 calls of open: 1'
unsafe-cast-warning-belongs-to-first-caller:
  files:
    main.py: |
      import sys, warnings
      from numba.typed import Dict
      @njit
      def first(k):
          d = Dict.empty(numba.int8, numba.int64); d[k] = 1
          return len(d)
      @njit
      def second(k):
          d = Dict.empty(numba.int8, numba.int64); d[k] = 2
          return len(d)
      if sys.argv[1] == "both": first(300)
      else: warnings.simplefilter("error", numba.NumbaTypeSafetyWarning)
      try: print(second(300))
      except Exception as e: print(type(e).__name__)
  steps:
  - args: both
    prints: '1'
  - args: second
    prints: NumbaTypeSafetyWarning
cache-true-falls-back-to-a-stale-file:
  files:
    main.py: |
      import os, sys
      @njit("int64(int64)")
      def base(x): return x + 1
      if "PLAIN" not in os.environ:
          import jitwarm; jitwarm.enable()
      K = int(sys.argv[1])
      @njit(cache=True)
      def f(x): return base(x) * K
      print(f(9))
  steps:
  - shell: python main.py 2
    prints: '20'
  - shell: python main.py 3
    prints: '30'
  - shell: python main.py 2
    prints: '20'
intrinsic-reads-with-file-io:
  files:
    gain.txt: '2'
    main.py: |
      import io
      @numba.extending.intrinsic
      def gain(tc):
          with io.FileIO("gain.txt") as f: n = int(f.read())
          return numba.int64(), lambda c, b, s, a: c.get_constant(numba.int64, n)
      print(njit(lambda: gain())())
  steps:
  - prints: '2'
  - write:
      gain.txt: '3'
    prints: '3'
compile-at-a-debugger-prompt:
  files:
    main.py: |
      import os, sys
      from numba.extending import lower_builtin, type_callable
      SCALE = int(os.environ["SCALE"])
      def scale(): pass
      @type_callable(scale)
      def typing(context): return lambda: numba.int64
      @lower_builtin(scale)
      def lowering(context, builder, sig, args): return context.get_constant(numba.int64, SCALE)
      @njit
      def f(x): return x * scale()
      if sys.argv[1:]:
          import io, pdb
          pdb.Pdb(stdin=io.StringIO("p f(1)\ncontinue\n"), stdout=io.StringIO()).set_trace()
      print(f(1))
  steps:
  - env:
      SCALE: '2'
    args: debug
    prints: '2'
  - env:
      SCALE: '3'
    prints: '3'
cache-true-intrinsic-reads-unseen:
  files:
    main.py: |
      import os, sys
      from numba.extending import intrinsic
      open("table.bin", "wb").write(bytes(int(sys.argv[1])))
      @intrinsic
      def rows(tc):
          n = os.path.getsize("table.bin")
          return numba.int64(), lambda c, b, s, a: c.get_constant(numba.int64, n)
      @njit(cache=True)
      def f(): return rows()
      print(f())
  steps:
  - args: '2'
    prints: '2'
  - args: '3'
    prints: '3'
intrinsic-global-changes-after-a-load:
  files:
    main.py: |
      import sys
      from numba.extending import intrinsic
      K = 2
      @intrinsic
      def k(tc):
          n = K
          return numba.int64(), lambda c, b, s, a: c.get_constant(numba.int64, n)
      print(njit(lambda: k())())
      if sys.argv[1] == "both":
          K = 3
          print(njit(lambda: k() * 10)())
  steps:
  - args: one
    prints: '2'
  - args: both
    prints: |-
      2
      20
getattr-global-changes-after-a-load:
  files:
    params.py: |
      GAIN = 2
    main.py: |
      import params, sys
      @njit
      def f(x): return x * getattr(params, "GAIN")
      @njit
      def g(x): return x + getattr(params, "GAIN")
      print(f(10))
      if sys.argv[1] == "both":
          params.GAIN = 3
          print(g(10))
  steps:
  - args: one
    prints: '20'
  - args: both
    prints: |-
      20
      12
function-type-signature:
  files:
    main.py: |
      import sys
      K = 2
      @njit
      def g(x): return x * K
      @njit
      def apply(fn, x): return fn(x)
      if sys.argv[1] == "typed":
          apply.compile((numba.types.FunctionType(numba.float64(numba.float64)), numba.float64))
      @njit
      def caller(x): return apply(g, x)
      caller(1)
      K = 3
      print(g(10.0))
  steps:
  - args: lazy
    prints: '30.0'
  - args: typed
    prints: '20.0'
id-is-linked-and-computed-with:
  files:
    main.py: |
      class Box: pass
      BOX = Box()
      @numba.extending.intrinsic
      def same(tc):
          def codegen(c, b, s, a):
              n = id(BOX)
              p = b.ptrtoint(c.add_dynamic_addr(b, n, info="box"), c.get_value_type(numba.int64))
              return b.icmp_unsigned("==", b.urem(p, p.type(1000003)), p.type(n % 1000003))
          return numba.boolean(), codegen
      print(njit(lambda: same())())
  steps:
  - prints: 'True'
  - prints: 'True'
rewrite-reads-an-attribute-of-the-function:
  files:
    main.py: |
      import sys
      from numba.core import ir, rewrites
      @rewrites.register_rewrite("before-inference")
      class Tune(rewrites.Rewrite):
          def match(self, func_ir, block, typemap, calltypes):
              self.block, self.to = block, getattr(func_ir.func_id.func, "tile", None)
              self.found = [s for s in block.find_insts(ir.Assign) if isinstance(s.value, ir.Const) and s.value.value == 777]
              return self.to is not None and bool(self.found)
          def apply(self):
              for s in self.found: s.value = ir.Const(self.to, s.loc)
              return self.block
      def f(x): return x * 777
      f.tile = int(sys.argv[1])
      print(njit(f)(10))
  steps:
  - args: '2'
    prints: '20'
  - args: '3'
    prints: '30'
intrinsic-works-in-a-thread:
  files:
    main.py: |
      import os, threading
      @numba.extending.intrinsic
      def width(tc):
          got = []
          t = threading.Thread(target=lambda: got.append(int(os.environ["WIDTH"]))); t.start(); t.join()
          return numba.int64(), lambda c, b, s, a: c.get_constant(numba.int64, got[0])
      print(njit(lambda: width())())
  steps:
  - env:
      WIDTH: '4'
    prints: '4'
  - env:
      WIDTH: '8'
    prints: '8'
objmode-draws-from-a-global-rng:
  files:
    main.py: |
      RNG = np.random.default_rng()
      @numba.jit(forceobj=True)
      def f(): return RNG.random() < 2
      print(f())
  steps:
  - prints: 'True'
  - warm: true
    prints: 'True'
reload-of-enum-tuple-and-exception:
  files:
    lib.py: |
      import enum, collections
      class C(enum.Enum): A = 1; B = 2
      P = collections.namedtuple("P", "x y")
      class Bad(Exception): pass
      @njit
      def f(x):
          if x < 0: raise Bad("no", x)
          return C.B, P(x, 2)
    main.py: |
      import importlib, lib
      for _ in range(2):
          c, p = lib.f(1)
          try: lib.f(-1)
          except lib.Bad as e: print(c is lib.C.B, type(p) is lib.P, e.args, end=" ")
          importlib.reload(lib)
  steps:
  - prints: True True ('no', -1) True True ('no', -1)
  - warm: true
    prints: True True ('no', -1) True True ('no', -1)
deferred-ufunc-subclass:
  sees_compiles: true
  files:
    lazy.py: |
      from numba.np.ufunc.dufunc import DUFunc
      class OnFirstUse(DUFunc):
          def __init__(self, f, loops):
              super().__init__(f, cache=True, targetoptions={"nopython": True})
              self.waiting = list(loops)
          def settle(self):
              loops, self.waiting = self.waiting, []
              for loop in loops: self.add(loop)
              if loops: self.disable_compile()
          def __call__(self, *args, **kwargs):
              self.settle()
              return super().__call__(*args, **kwargs)
          def _type_me(self, argtys, kws):
              self.settle()
              return super()._type_me(argtys, kws)
      def on_first_use(*loops): return lambda f: OnFirstUse(f, loops)
    odds.py: |
      from lazy import on_first_use
      @on_first_use("float64(float64, float64)")
      def any_of(p, n): return 1 - (1 - p) ** n
      @on_first_use("float64(float64)")
      def ratio(p): return p / (1 - p)
      @njit
      def total(ps): return ratio(ps).sum()
    main.py: |
      import odds
      from ask import call
      a = odds.any_of(np.float32([0.5]), 2)
      print(a, a.dtype, call(odds.total, np.array([0.5, 0.75])))
    ask.py: |
      import jitwarm
      def call(f, *args):
          said, before = jitwarm.will_compile(f, *args), probe.passes.count
          result = f(*args)
          assert said == (probe.passes.count > before), f"will_compile said {said} for {f}"
          return result
  steps:
  - prints: '[0.75] float64 4.0'
  - prints: '[0.75] float64 4.0'
    warm: true
  - prints: '[0.75] float64 4.0'
    cycle: true
cython-metaclass-in-extension:
  files:
    main.py: |
      from numba.extending import intrinsic
      from numpy.random import default_rng
      Meta = type(type(default_rng))  # Cython's metaclass: its __module__ is a descriptor
      @intrinsic
      def one(tc):
          def codegen(context, builder, sig, args):
              return context.get_constant(numba.int64, int(issubclass(Meta, type)))
          return numba.int64(), codegen
      @njit
      def f(): return one()
      print(f())
  steps:
  - prints: '1'
    never_says:
    - store-fault
  - prints: '1'
    warm: true
old-enum-after-an-edit-and-reload:
  files:
    lib.py: |
      import enum
      class Mode(enum.Enum):
          FAST = 1
          SAFE = 2
    main.py: |
      import importlib, sys, lib
      @njit
      def same(m): return m
      mode = lib.Mode.FAST
      if "edit" in sys.argv:
          text = open("lib.py").read()
          open("lib.py", "w").write(text.replace("FAST = 1", "FAST = 2").replace("SAFE = 2", "SAFE = 1"))
          importlib.reload(lib)
      print(same(mode).name)
  steps:
  - {prints: FAST}
  - {prints: FAST, warm: true}
  - {prints: FAST, args: edit}
old-tuple-after-an-edit-and-reload:
  files:
    lib.py: |
      import collections
      P = collections.namedtuple("P", "x y")
    main.py: |
      import importlib, sys, lib
      @njit
      def same(p): return p
      p = lib.P(1, 2)
      if "edit" in sys.argv:
          text = open("lib.py").read()
          open("lib.py", "w").write(text.replace("x y", "x y z"))
          importlib.reload(lib)
      print(same(p))
  steps:
  - {prints: 'P(x=1, y=2)'}
  - {prints: 'P(x=1, y=2)', warm: true}
  - {prints: 'P(x=1, y=2)', args: edit}
old-structref-after-a-reload:
  files:
    lib.py: |
      from numba.experimental import structref
      @structref.register
      class ST(numba.types.StructRef): pass
      class S(structref.StructRefProxy): pass
      structref.define_proxy(S, ST, ["v"])
    main.py: |
      import importlib, sys, lib
      @njit
      def same(s): return s
      s = lib.S(1.0)
      if "reload" in sys.argv: importlib.reload(lib)
      print(type(same(s)) is type(s))
  steps:
  - {prints: 'True'}
  - {prints: 'True', warm: true}
  - {prints: 'True', args: reload}
twin-closures-passed-to-a-solver:
  files:
    main.py: |
      data = np.arange(12.).reshape(2, 6)
      def make(column):
          @njit
          def rhs(i): return column[i]
          return rhs
      @njit
      def solve(f): return f(0) + f(1)
      fs = [make(data[:, k]) for k in range(6)]
      print(sum(f(0) for f in fs), solve(fs[2]), solve(fs[4]))
  steps:
  - {prints: 15.0 10.0 14.0}
  - {prints: 15.0 10.0 14.0, warm: true}
twin-objmode-closures-and-a-caller:
  files:
    main.py: |
      def wrap(callback):
          @njit
          def f(x):
              with numba.objmode(y="f8"): y = callback(x)
              return y
          return f
      a, b, c, d = [wrap(lambda x, k=k: x * k) for k in range(4)]
      @njit
      def use(x): return b(x) + 10 * c(x)
      print(a(1.0), d(1.0), use(1.0))
  steps:
  - {prints: 0.0 3.0 21.0}
  - {prints: 0.0 3.0 21.0, warm: true}
fallback-after-typing-error:
  files:
    main.py: |
      @njit
      def mean(a): return np.mean(a, axis=0)
      a = np.ones((2, 2))
      try: print(mean(a))
      except numba.TypingError: print(mean.py_func(a))
  steps:
  - {prints: '[1. 1.]'}
  - {prints: '[1. 1.]', warm: true}
warning-of-a-callee-names-the-call:
  files:
    main.py: |
      import os, warnings
      @njit(parallel=True)
      def p(x): return x + 1
      @njit
      def f(x): return p(x)
      with warnings.catch_warnings(record=True) as caught:
          warnings.simplefilter("always")
          f(1)
      print([os.path.basename(each.filename) for each in caught])
  steps:
  - {prints: "['main.py']"}
  - {prints: "['main.py']", warm: true}
twins-with-twin-callers:
  files:
    lib.py: |
      import ctypes
      def make(k):
          callback = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: k)
          inner = njit(lambda: callback())
          return njit(lambda: inner() + 1), callback
    main.py: |
      import lib
      (a, _a), (b, _b), (c, _c) = lib.make(1.0), lib.make(2.0), lib.make(3.0)
      print(njit(lambda: (a(), b(), c()))())
  steps:
  - {prints: '(2.0, 3.0, 4.0)'}
  - {prints: '(2.0, 3.0, 4.0)', warm: true}
  - {prints: '(2.0, 3.0, 4.0)', cycle: true}
hot-patch-of-a-function-that-jitwarm-hooks:
  files:
    main.py: |
      import sys, jitwarm
      from numba.core.base import BaseContext
      if "early" in sys.argv: jitwarm.disable()
      if "patch" in sys.argv:
          plain = BaseContext.get_constant_generic
          def rounded(self, builder, kind, value):
              return plain(self, builder, kind, round(value, 1) if type(value) is float else value)
          BaseContext.get_constant_generic = rounded
      jitwarm.enable()
      print(njit(lambda x: x + 0.125)(1.0), njit(lambda x: x + 0.375)(1.0))
  steps:
  - {args: patch, prints: 1.1 1.4}
  - {args: patch early, prints: 1.1 1.4}
  - {prints: 1.125 1.375}
temporary-patch-around-the-first-compile:
  slow: true
  files:
    tuning.py: import sys; K = int(sys.argv[1])
    main.py: |
      import tuning
      from numba.core.typing.context import BaseContext
      plain = BaseContext.resolve_module_constants
      BaseContext.resolve_module_constants = lambda self, *args: plain(self, *args)
      njit(lambda x: x)(1)
      BaseContext.resolve_module_constants = plain
      NAME = "K"
      print(njit(lambda x: x + getattr(tuning, NAME))(1))
  steps:
  - {args: '1', prints: '2'}
  - {args: '5', prints: '6'}
routine-got-fastmath-before-the-store-was-on:
  slow: true
  files:
    main.py: |
      import sys, jitwarm
      jitwarm.disable()
      if "fast" in sys.argv: njit(fastmath=True)(lambda a, b: a / b)(1 + 2j, 3 + 4j)
      jitwarm.enable()
      def divide(a, b): return a / b
      exact = njit(divide)
      exact(1j, 1j)
      print(list(jitwarm.stats(exact).signatures.values())[0].source)
  steps:
  - {prints: compiled}
  - {args: fast, prints: compiled}
hot-patch-of-all-loops-of-a-ufunc:
  slow: true
  files:
    main.py: |
      import sys
      from numba.np import ufunc_db
      njit(lambda x: np.cos(x))(1.0), njit(lambda x: np.tan(x))(1.0)
      if "patch" in sys.argv:
          def always(context, builder, signature, args): return context.get_constant(signature.return_type, 42.0)
          ufunc_db._ufunc_db[np.sin] = {**ufunc_db._ufunc_db[np.sin], "d->d": always}
      print(njit(lambda x: np.sin(x))(0.0))
  steps:
  - {args: patch, prints: '42.0'}
  - {prints: '0.0'}
loaded-function-that-returns-text-is-passed-as-an-argument:
  slow: true
  files:
    main.py: |
      from numba import types
      name = njit(lambda n: "ab" * n)
      length = njit(types.int64(types.FunctionType(types.unicode_type(types.int64))))(lambda f: len(f(2)))
      print(length(name))
  steps:
  - {prints: '4'}
  - {prints: '4'}
hot-patch-that-is-no-function-of-the-programs:
  slow: true
  files:
    main.py: |
      import sys
      from unittest import mock
      from numba.cpython import numbers
      from numba.np import npyfuncs, ufunc_db
      plain = numbers.real_divmod
      class Fix:
          def __call__(self, context, builder, x, y):
              quotient, rest = plain(context, builder, x, y)
              return quotient, builder.fadd(rest, rest.type(100))
      if sys.argv[1] == "swap":
          ufunc_db.get_ufunc_info(np.sin)["d->d"] = npyfuncs.np_real_cos_impl
      elif sys.argv[1] != "none":
          numbers.real_divmod = {"object": Fix(), "method": Fix().__call__, "mock": mock.Mock(side_effect=Fix())}[sys.argv[1]]
      print(njit(lambda x: (divmod(x + 8, 3.5)[1], np.sin(x)))(0.0))
  steps:
  - {args: none, prints: '(1.0, 0.0)'}
  - {args: object, prints: '(101.0, 0.0)'}
  - {args: method, prints: '(101.0, 0.0)'}
  - {args: mock, prints: '(101.0, 0.0)'}
  - {args: swap, prints: '(1.0, 1.0)'}
  - {args: none, warm: true, prints: '(1.0, 0.0)'}
class-that-goes-by-another-name:
  files:
    opt.py: |
      import collections, enum
      Result, State = collections.namedtuple("result", "x"), enum.Enum("state", "OK BAD")
      solve = njit(lambda x: (Result(x), State.OK))
    main.py: |
      import opt
      result, state = opt.solve(1.0)
      print(type(result) is opt.Result, state is opt.State.OK)
  steps:
  - {prints: True True}
  - {warm: true, prints: True True}
