# Extension code and object mode that depend on state in less obvious ways.
address-through-get-constant:
  slow: true
  files:
    main.py: |
      import ctypes
      from llvmlite import ir
      ADDR = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value
      @numba.extending.intrinsic
      def cbrt(t, x):
          def gen(c, b, s, a):
              kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()]).as_pointer()
              return b.call(b.inttoptr(c.get_constant(numba.uintp, ADDR), kind), a)
          return x(x), gen
      print(njit(lambda x: cbrt(x))(8.0))
  steps:
  - {prints: '2.0'}
  - {prints: '2.0'}
overload-asks-the-typing-context:
  slow: true
  files:
    main.py: |
      from numba.core.registry import cpu_target
      def size(x): pass
      @numba.extending.overload(size)
      def _(x):
          try: sized = cpu_target.typing_context.resolve_function_type(len, (x,), {})
          except numba.TypingError: sized = None
          return (lambda x: len(x)) if sized else (lambda x: 1)
      print(njit(lambda x: size(x))((1, 2, 3)))
  steps:
  - {prints: '3'}
  - {prints: '3', warm: true}
objmode-closes-over-a-bound-method:
  slow: true
  files:
    main.py: |
      def make(report):
          @njit
          def f(x):
              with numba.objmode(): report(x)
          return f
      seen = []
      make(seen.append)(7)
      print(seen)
  steps:
  - {prints: '[7]'}
  - {prints: '[7]'}
intrinsic-imports-settings-by-name:
  slow: true
  files:
    settings.py: |
      GAIN = 2
    main.py: |
      import importlib
      @numba.extending.intrinsic
      def gain(t):
          k = importlib.import_module("settings").GAIN
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: gain())())
  steps:
  - {prints: '2'}
  - {write: {settings.py: "GAIN = 3\n"}, prints: '3'}
intrinsic-fills-a-table:
  slow: true
  files:
    main.py: |
      NAMES = []
      @numba.extending.intrinsic(prefer_literal=True)
      def tag(t, name):
          def gen(c, b, s, a):
              NAMES.append(name.literal_value)
              return c.get_constant(numba.intp, len(NAMES) - 1)
          return numba.intp(name), gen
      print(njit(lambda: tag("start"))(), NAMES)
  steps:
  - {prints: "0 ['start']"}
  - {prints: "0 ['start']"}
intrinsic-with-a-memo-dict:
  slow: true
  files:
    main.py: |
      from llvmlite import ir
      KINDS = {}
      def kind(bits):
          if bits not in KINDS: KINDS[bits] = ir.IntType(bits)
          return KINDS[bits]
      @numba.extending.intrinsic
      def one(t): return numba.int64(), lambda c, b, s, a: kind(64)(1)
      print(njit(lambda: one())(), njit(lambda: one() + 1)())
  steps:
  - {prints: '1 2'}
  - {prints: '1 2'}
address-in-a-cell-of-object-mode:
  files:
    main.py: |
      import ctypes
      def make(address):
          @numba.jit(forceobj=True)
          def f(): return address
          return f
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value
      print(make(A)() == A)
  steps:
  - {prints: 'True'}
  - {prints: 'True'}
objmode-type-named-by-a-string:
  slow: true
  files:
    main.py: |
      import sys
      numba.types.result_type = getattr(numba, sys.argv[1])
      @njit
      def f():
          with numba.objmode(y="result_type"): y = int("3")
          return y
      print(f())
  steps:
  - {args: int64, prints: '3'}
  - {args: float64, prints: '3.0'}
instance-has-its-own-numba-type:
  slow: true
  files:
    main.py: |
      import sys
      from numba.extending import models, register_model, make_attribute_wrapper
      from numba.core.imputils import lower_constant
      class T(numba.types.Type): pass
      @register_model(T)
      class M(models.StructModel):
          def __init__(self, d, t): super().__init__(d, t, [("k", numba.intp)])
      make_attribute_wrapper(T, "k", "k")
      @lower_constant(T)
      def _(c, b, t, v): return c.get_value_type(t)([v.k])
      class Unit:
          def __init__(self, k): self.k, self._numba_type_ = k, T("unit")
      U = Unit(int(sys.argv[1]))
      print(njit(lambda: U.k)())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
pass-reads-an-attribute-of-the-function:
  slow: true
  files:
    main.py: |
      import sys
      from numba.core import compiler, compiler_machinery as m, ir, untyped_passes
      @m.register_pass(mutates_CFG=False, analysis_only=False)
      class Scale(m.FunctionPass):
          _name = "scale"
          def __init__(self): m.FunctionPass.__init__(self)
          def run_pass(self, state):
              for block in state.func_ir.blocks.values():
                  for s in block.find_insts(ir.Assign):
                      if isinstance(s.value, ir.Const): s.value.value *= state.func_id.func.gain
              return True
      class P(compiler.CompilerBase):
          def define_pipelines(self):
              pm = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
              pm.add_pass_after(Scale, untyped_passes.IRProcessing); pm.finalize()
              return [pm]
      def f(): return 10
      f.gain = int(sys.argv[1])
      print(njit(pipeline_class=P)(f)())
  steps:
  - {args: '2', prints: '20'}
  - {args: '3', prints: '30'}
lru-cache-holds-a-number-from-a-file:
  slow: true
  files:
    gain.txt: "2"
    main.py: |
      import functools
      @functools.cache
      def gain(): return int(np.loadtxt("gain.txt"))
      gain()
      @numba.extending.intrinsic
      def g(t): return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, gain())
      print(njit(lambda: g())())
  steps:
  - {prints: '2'}
  - {write: {gain.txt: "3"}, prints: '3'}
lru-cache-is-called-with-old-arguments:
  slow: true
  files:
    main.py: |
      import functools, sys
      @functools.cache
      def table(name):
          print("making", name)
          return [len(name)]
      table(sys.argv[1]); table("base")
      @numba.extending.intrinsic
      def g(t): return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, table("base")[0])
      print(njit(lambda: g())())
  steps:
  - {args: a, prints: "making a\nmaking base\n4"}
  - {args: b, prints: "making b\nmaking base\n4"}
verify-misses-swapped-operands:
  slow: true
  files:
    main.py: |
      import os
      @numba.extending.intrinsic
      def diff(t, x, y):
          swap = os.path.exists("swap")
          return x(x, y), lambda c, b, s, a: b.sub(*(a[::-1] if swap else a))
      print(njit(lambda x, y: diff(x, y))(5, 3))
  steps:
  - {env: {JITWARM_ASSUME_STABLE: __main__}, prints: '2'}
  - {write: {swap: x}, env: {JITWARM_ASSUME_STABLE: __main__}, shell: jitwarm run --verify main.py, status: 1, says: [verify-mismatch]}
structref-method-reads-state:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      from numba.experimental import structref
      @structref.register
      class PT(numba.types.StructRef): pass
      class Pt(structref.StructRefProxy): pass
      structref.define_proxy(Pt, PT, ["x"])
      @numba.extending.overload_attribute(PT, "y")
      def _(s):
          k = K
          return lambda s: s.x * k
      print(njit(lambda x: Pt(x).y)(2))
  steps:
  - {args: '2', prints: '4'}
  - {args: '3', prints: '6'}
  - {args: '3', prints: '6', warm: true}
object-mode-closes-over-rand:
  slow: true
  files:
    main.py: |
      def make(draw): return numba.jit(forceobj=True)(lambda: draw())
      f = make(np.random.rand); f()
      np.random.seed(1); print(round(f(), 3))
  steps:
  - {args: '2', prints: '0.417'}
  - {args: '3', prints: '0.417'}
address-in-an-exception:
  slow: true
  files:
    main.py: |
      import ctypes
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value

      @njit
      def f(): raise ValueError(A)
      try: f()
      except ValueError as e: print(e.args[0] == A)
  steps:
  - {args: '2', prints: 'True'}
  - {args: '3', prints: 'True'}
address-in-a-lifted-loop:
  slow: true
  files:
    main.py: |
      import ctypes
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value

      @numba.jit(forceobj=True)
      def f(n):
          object(); s = 0
          for i in range(n): s = A + i
          return s
      print(f(1) == A)
  steps:
  - {args: '2', prints: 'True'}
  - {args: '3', prints: 'True'}
inline-cost-model-reads-a-global:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      def small(expr, caller, callee): return K == 2
      @njit(inline=small, error_model="numpy")
      def div(a, b): return a / b
      try: print(njit(lambda a: div(a, 0.0))(1.0))
      except ZeroDivisionError: print("raises")
  steps:
  - {args: '2', prints: 'raises'}
  - {args: '3', prints: 'inf'}
overload-cost-model-reads-a-global:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      def div(a, b): pass
      @numba.extending.overload(div, inline=lambda *a: K == 2, jit_options={"error_model": "numpy"})
      def _(a, b): return lambda a, b: a / b
      try: print(njit(lambda a: div(a, 0.0))(1.0))
      except ZeroDivisionError: print("raises")
  steps:
  - {args: '2', prints: 'raises'}
  - {args: '3', prints: 'inf'}
intrinsic-asks-numpy-errstate:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      np.seterr(divide="raise" if K == 2 else "warn")
      @numba.extending.intrinsic
      def g(t):
          k = int(np.geterr()["divide"] == "raise")
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
      np.seterr(divide="warn")
  steps:
  - {args: '2', prints: '1'}
  - {args: '3', prints: '0'}
intrinsic-reads-temp-folder:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      import tempfile
      tempfile.tempdir = "/tmp" + "/" * K
      @numba.extending.intrinsic
      def g(t):
          k = len(tempfile.gettempdir())
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
      tempfile.tempdir = None
  steps:
  - {args: '2', prints: '6'}
  - {args: '3', prints: '7'}
intrinsic-reads-class-docstring:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      class Op: pass
      Op.__doc__ = f"add {K}"
      @numba.extending.intrinsic
      def g(t):
          k = int(Op.__doc__[-1])
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
intrinsic-reads-name-of-a-function:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      def op(): pass
      op.__name__ = "x" * K
      @numba.extending.intrinsic
      def g(t):
          k = len(op.__name__)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
intrinsic-formats-an-attribute:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      class Config: gain = K
      @numba.extending.intrinsic
      def g(t):
          k = int("{0.gain}".format(Config))
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
intrinsic-getmembers:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      import inspect
      class C: gain = K
      @numba.extending.intrinsic
      def g(t):
          k = sum(v for n, v in inspect.getmembers(C) if type(v) is int)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
intrinsic-uses-singledispatch:
  slow: true
  files:
    main.py: |
      import functools
      @functools.singledispatch
      def width(x): return 1
      width.register(int, lambda x: 8)
      @numba.extending.intrinsic
      def g(t):
          k = width(1)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '8'}
  - {args: '3', prints: '8', warm: true}
intrinsic-lru-cache-with-keyword:
  slow: true
  files:
    main.py: |
      import functools
      @functools.cache
      def width(bits): return bits // 8
      @numba.extending.intrinsic
      def g(t):
          k = width(bits=64)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: '8'}
  - {args: '3', prints: '8', warm: true}
intrinsic-adds-its-symbol:
  slow: true
  files:
    main.py: |
      import ctypes
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value

      from llvmlite import ir, binding
      @numba.extending.intrinsic
      def cbrt(t, x):
          def gen(c, b, s, a):
              binding.add_symbol("my_cbrt", A)
              return b.call(ir.Function(b.module, ir.FunctionType(a[0].type, [a[0].type]), "my_cbrt"), a)
          return x(x), gen
      print(njit(lambda x: cbrt(x))(8.0))
  steps:
  - {args: '2', prints: '2.0'}
  - {args: '3', prints: '2.0'}
address-in-a-default:
  slow: true
  files:
    main.py: |
      import ctypes
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value
      print(njit(lambda a=A: a)() == A)
  steps:
  - {args: '2', prints: 'True'}
  - {args: '3', prints: 'True', says: [not-stored]}
address-as-numpy-integer:
  slow: true
  files:
    main.py: |
      import ctypes
      A = ctypes.cast(ctypes.CDLL("libm.so.6").cbrt, ctypes.c_void_p).value

      B = np.uintp(A)
      print(njit(lambda: B)() == B)
  steps:
  - {args: '2', prints: 'True'}
  - {args: '3', prints: 'True', says: [not-stored]}
objmode-updates-a-stats-dict:
  slow: true
  files:
    main.py: |
      import time
      STATS = {"started": time.time(), "calls": 0}
      @njit
      def f():
          with numba.objmode(): STATS["calls"] += 1
      f(); print(STATS["calls"])
  steps:
  - {args: '2', prints: '1'}
  - {args: '3', prints: '1'}
big-recarray-is-read-live:
  slow: true
  files:
    main.py: |
      T = np.zeros(200_000, [("a", "f8")]).view(np.recarray)
      f = njit(lambda i: T[i].a)
      f(0); T.a[0] = 5
      print(f(0))
  steps:
  - {args: '2', prints: '5.0'}
  - {args: '3', prints: '5.0', warm: true}
verify-false-alarm-in-object-mode:
  slow: true
  files:
    main.py: |
      @numba.jit(forceobj=True)
      def obj(n):
          object(); s = 0; t = 1.0; u = 2
          for i in range(n): s += i; t *= 2; u += s
          return s, t, u
      obj(2)
  steps:
  - {env: {PYTHONHASHSEED: '1'}}
  - {env: {PYTHONHASHSEED: '2'}, shell: jitwarm run --verify main.py, never_says: [verify-mismatch]}
  - {env: {PYTHONHASHSEED: '3'}, shell: jitwarm run --verify main.py, never_says: [verify-mismatch]}
intrinsic-opens-a-file:
  files:
    gain.txt: "2"
    main.py: |
      @numba.extending.intrinsic
      def gain(t):
          with open("gain.txt") as file: k = int(file.read())
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: gain())())
  steps:
  - {prints: '2'}
  - {prints: '2', warm: true}
intrinsic-names-warnings-warn:
  files:
    main.py: |
      import warnings
      @numba.extending.intrinsic
      def one(t, x):
          if x == numba.float32: warnings.warn("imprecise")
          return numba.intp(x), lambda c, b, s, a: c.get_constant(numba.intp, 1)
      print(njit(lambda x: one(x))(1))
  steps:
  - {prints: '1'}
  - {prints: '1', warm: true}
lowering-reads-line-of-call:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      @numba.extending.intrinsic
      def line(t):
          n = t.callstack[0].func_id.firstlineno
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, n)
      exec(compile("\n" * K + "def f(): return line()", __file__, "exec"))
      print(njit(f)())
  steps:
  - {args: '2', prints: "3"}
  - {args: '3', prints: "4"}
intrinsic-reads-a-set-in-order:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      S = set([0, 8] if K == 2 else [8, 0])
      @numba.extending.intrinsic
      def g(t):
          k = next(iter(S))
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: "0"}
  - {args: '3', prints: "8"}
intrinsic-reads-writeable-flag:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      T = np.zeros(2); T.flags.writeable = K == 2
      @numba.extending.intrinsic
      def g(t):
          k = int(T.flags.writeable)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: "1"}
  - {args: '3', prints: "0"}
intrinsic-reads-logger-handlers:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      import logging
      log = logging.getLogger("app")
      if K == 3: log.addHandler(logging.NullHandler())
      @numba.extending.intrinsic
      def g(t):
          k = len(log.handlers)
          return numba.intp(), lambda c, b, s, a: c.get_constant(numba.intp, k)
      print(njit(lambda: g())())
  steps:
  - {args: '2', prints: "0"}
  - {args: '3', prints: "1"}
intrinsic-imports-a-module-by-name:
  slow: true
  files:
    params.py: |
      import sys
      K = int(sys.argv[1])
    main.py: |
      import importlib, params
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, importlib.import_module("params").K)
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
rule-for-inlining-reads-a-global:
  slow: true
  files:
    main.py: |
      import sys
      S = {"inline": sys.argv[1] == "yes"}
      def g(x): pass
      numba.extending.overload(g, inline=lambda *_: S["inline"], jit_options={"error_model": "numpy"})(lambda x: lambda x: 1 / x)
      try: print(njit(lambda x: g(x))(0.0))
      except ZeroDivisionError: print("zero")
  steps:
  - {args: 'yes', prints: zero}
  - {args: 'no', prints: inf}
intrinsic-reads-a-docstring:
  slow: true
  files:
    main.py: |
      import sys
      def table(): pass
      table.__doc__ = sys.argv[1]
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, int(table.__doc__))
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
getattr-of-a-value-added-to-math:
  slow: true
  files:
    main.py: |
      import math, sys
      math.gain, NAME = int(sys.argv[1]), "gain"
      print(njit(lambda: getattr(math, NAME))())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
intrinsic-asks-sys-for-a-setting:
  slow: true
  files:
    main.py: |
      import sys
      sys.set_int_max_str_digits(int(sys.argv[1]))
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, sys.get_int_max_str_digits())
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '5002', prints: '5002'}
  - {args: '5003', prints: '5003'}
intrinsic-reads-the-level-of-a-logger-that-it-looks-up:
  slow: true
  files:
    main.py: |
      import logging, sys
      logging.getLogger("app").setLevel(int(sys.argv[1]))
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, logging.getLogger("app").level)
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
type-holds-an-object-with-cached-properties:
  files:
    units.py: |
      import functools, sys
      from numba.core import types
      from numba.extending import NativeValue, box, intrinsic, models, register_model, unbox
      class Unit:
          def __init__(self, size): self.size = size
          @functools.cached_property
          def _numba_type_(self): return UnitType(self)
          @functools.cached_property
          def double(self): return 2 * self.size
          @functools.cached_property
          def report(self): return object()
      class UnitType(types.Dummy):
          def __init__(self, unit):
              self.unit, self._derived = unit, {}
              super().__init__("Unit")
      register_model(UnitType)(models.OpaqueModel)
      unbox(UnitType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
      @box(UnitType)
      def by_address(typ, value, c):
          held = c.context.add_dynamic_addr(c.builder, id(typ.unit), info="unit")
          c.pyapi.incref(held)
          return held
      @intrinsic
      def double(typing, typ):
          return types.int64(typ), lambda context, *_: context.get_constant(types.int64, typ.unit.double)
    main.py: |
      import sys
      from units import Unit, double
      unit = Unit(4)
      exec(sys.argv[1])
      number, same = njit(lambda unit: (double(unit), unit))(unit)
      print(number, same is unit)
  steps:
  - {args: pass, prints: 8 True}
  - {args: '"unit.report, unit.double; t = unit._numba_type_; t._derived[1] = numba.types.Optional(t)"', prints: 8 True, warm: true}
  - {args: '"unit.double = 9"', prints: 9 True}
  - {args: pass, prints: 8 True, warm: true}
intrinsic-reads-a-private-table-of-its-type:
  slow: true
  files:
    main.py: |
      import sys
      class Tagged(numba.types.Dummy):
          def __init__(self):
              self._table = {"gain": int(sys.argv[1])}
              super().__init__("Tagged")
      tagged = Tagged()
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, tagged._table["gain"])
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
  - {args: '2', prints: '2', warm: true}
a-second-id-beside-one-that-is-linked:
  slow: true
  files:
    main.py: |
      class Marker: pass
      def emit(context, builder, signature, args):
          context.add_dynamic_addr(builder, id(Marker), info="marker")
          return context.get_constant(numba.int64, id(emit) % 1000003)
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())() == id(emit) % 1000003)
  steps:
  - {prints: 'True'}
  - {shell: 'for n in 1 2 3 4 5 6 7; do jitwarm run main.py; done', never_says: ['False', not-stored]}
  - {prints: 'True', says: ['uses builtins:id', not-stored]}
overload-registers-a-model-as-it-is-typed:
  slow: true
  files:
    extra.py: |
      from numba.extending import models, register_model
      class Other(numba.types.Dummy): pass
      register_model(Other)(models.OpaqueModel)
    main.py: |
      from numba.extending import models, overload, register_model, typeof_impl, unbox, NativeValue
      class Thing: pass
      class ThingType(numba.types.Dummy): pass
      typeof_impl.register(Thing)(lambda value, c: ThingType("thing"))
      register_model(ThingType)(models.OpaqueModel)
      unbox(ThingType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
      def size(thing): pass
      @overload(size)
      def _(thing):
          import extra
          return lambda thing: 3
      print(njit(lambda thing: size(thing))(Thing()))
  steps:
  - {prints: '3'}
  - {prints: '3', warm: true}
intrinsic-names-an-llvm-type-that-may-have-been-printed:
  slow: true
  files:
    main.py: |
      import sys
      from llvmlite import ir
      ODD = ir.IntType(37)
      if sys.argv[1] == "print": str(ODD)
      def emit(context, builder, signature, args): return builder.zext(ODD(5), ir.IntType(64))
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: print, prints: '5'}
  - {args: quiet, prints: '5', warm: true}
private-table-of-a-type-inside-a-tuple:
  files:
    ext.py: |
      from numba.core import types
      from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox
      class Row:
          def __init__(self, **columns): self.columns = columns
      class RowType(types.Type):
          def __init__(self, columns):
              self._columns = dict(columns)
              super().__init__("Row")
          @property
          def key(self): return tuple(self._columns.items())
      typeof_impl.register(Row)(lambda value, c: RowType(value.columns))
      register_model(RowType)(models.OpaqueModel)
      unbox(RowType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
      @intrinsic
      def offset(typing, row):
          return types.int64(row), lambda context, *_: context.get_constant(types.int64, row._columns["x"])
    main.py: |
      import sys
      from ext import Row, offset
      print(njit(lambda rows: offset(rows[0]))((Row(x=int(sys.argv[1])),)))
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
private-table-of-a-global-type:
  slow: true
  files:
    main.py: |
      import sys
      class Tagged(numba.types.Dummy):
          def __init__(self, table):
              self._table = table
              super().__init__("Tagged")
          @property
          def key(self): return tuple(self._table.items())
      tagged = Tagged({"gain": int(sys.argv[1])})
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, tagged._table["gain"])
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
load-fills-a-cached-property-that-no-compile-read:
  slow: true
  files:
    main.py: |
      import functools, sys
      class Config:
          def __init__(self): self.gain, self.items = 2, []
          @functools.cached_property
          def count(self): return len(self.items)
      config = Config()
      @numba.extending.intrinsic
      def scaled_length(typing, values):
          return numba.int64(values), lambda context, *_: context.get_constant(numba.int64, config.gain * values.count)
      if sys.argv[1] == "early": config.count
      n = njit(lambda t: scaled_length(t))((1, 2))
      config.items.append(n)
      print(n, config.count)
  steps:
  - {args: early, prints: 4 0}
  - {args: late, prints: 4 1}
cached-property-changes-between-two-compiles:
  slow: true
  files:
    main.py: |
      import functools, sys
      class Config:
          @functools.cached_property
          def gain(self): return 2
      config = Config()
      @numba.extending.intrinsic
      def gain(typing):
          value = config.gain
          return numba.int64(), lambda context, *_: context.get_constant(numba.int64, value)
      f, g = njit(lambda: gain()), njit(lambda: gain() + 100)
      if sys.argv[1] == "both": f()
      config.gain = 9
      print(g())
  steps:
  - {args: both, prints: '102'}
  - {args: one, prints: '109'}
type-keeps-a-memo-in-a-private-dict:
  slow: true
  files:
    ext.py: |
      from numba.core import types
      from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox
      class Row: pass
      class RowType(types.Type):
          def __init__(self):
              self.names, self._offsets = ("w", "x"), {}
              super().__init__("Row")
          def offset(self, name):
              if name not in self._offsets: self._offsets[name] = 8 * self.names.index(name)
              return self._offsets[name]
      typeof_impl.register(Row)(lambda value, c: RowType())
      register_model(RowType)(models.OpaqueModel)
      unbox(RowType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
      @intrinsic
      def offset(typing, row):
          return types.int64(row), lambda context, *_: context.get_constant(types.int64, row.offset("x"))
    main.py: |
      from ext import Row, offset
      print(njit(lambda row: offset(row))(Row()))
  steps:
  - {prints: '8'}
  - {prints: '8', warm: true}
  - {prints: '8', warm: true}
private-table-holds-functions-of-the-script:
  slow: true
  files:
    main.py: |
      def add(builder, a): return builder.add(a, a)
      class Ops(numba.types.Dummy):
          def __init__(self):
              self._emitters = {"twice": add}
              super().__init__("Ops")
      ops = Ops()
      @numba.extending.intrinsic
      def twice(typing, x):
          return x(x), lambda context, builder, signature, args: ops._emitters["twice"](builder, args[0])
      print(njit(lambda x: twice(x))(4))
  steps:
  - {prints: '8'}
  - {prints: '8', warm: true}
lowering-made-by-a-classmethod-of-a-template:
  slow: true
  files:
    main.py: |
      import sys
      from numba.core.typing.templates import AttributeTemplate, infer_getattr
      from numba.extending import lower_getattr
      @infer_getattr
      class Units(AttributeTemplate):
          key, result = numba.types.Float, numba.float64
          def resolve_scaled(self, value): return self.result
          @classmethod
          def implement(cls, name, factor):
              @lower_getattr(numba.types.Float, name)
              def lower(context, builder, typ, value):
                  return builder.fmul(value, context.get_constant(cls.result, factor))
      Units.implement("scaled", float(sys.argv[1]))
      print(njit(lambda x: x.scaled)(1.0))
  steps:
  - {args: '2', prints: '2.0'}
  - {args: '3', prints: '3.0'}
lowering-made-in-a-method-without-self:
  slow: true
  files:
    main.py: |
      from numba.core.typing.templates import AttributeTemplate, infer_getattr
      from numba.extending import lower_getattr
      @infer_getattr
      class Units(AttributeTemplate):
          key = numba.types.Float
          def generic_resolve(self, typ, name):
              if name == "doubled":
                  @lower_getattr(typ, name)
                  def lower(context, builder, typ, value): return builder.fadd(value, value)
                  numba.core.registry.cpu_target.target_context.refresh()
                  return typ
      print(njit(lambda x: x.doubled)(1.0))
  steps:
  - {prints: '2.0'}
  - {prints: '2.0', warm: true}
global-list-held-by-id:
  slow: true
  files:
    main.py: |
      LOG = []
      @numba.extending.intrinsic
      def log(typing, x):
          def emit(context, builder, signature, args):
              api = context.get_python_api(builder)
              item = api.long_from_longlong(args[0])
              api.list_append(context.add_dynamic_addr(builder, id(LOG), info="log"), item)
              api.decref(item)
          return numba.void(x), emit
      njit(lambda x: log(x))(4)
      print(LOG)
  steps:
  - {prints: '[4]'}
  - {prints: '[4]', warm: true}
overload-is-asked-about-an-old-private-table:
  slow: true
  files:
    ext.py: |
      from numba.core import types
      from numba.extending import NativeValue, models, overload_attribute, register_model, typeof_impl, unbox
      class Row:
          def __init__(self, **columns): self.columns = columns
      class RowType(types.Type):
          def __init__(self, columns):
              self._columns = dict(columns)
              super().__init__("Row")
          def __eq__(self, other): return type(other) is RowType and other._columns == self._columns
          def __hash__(self): return hash(tuple(self._columns))
      typeof_impl.register(Row)(lambda value, c: RowType(value.columns))
      register_model(RowType)(models.OpaqueModel)
      unbox(RowType)(lambda typ, obj, c: NativeValue(c.context.get_dummy_value()))
      @overload_attribute(RowType, "x")
      def _(row):
          x = row._columns["x"]
          return lambda row: x
    main.py: |
      import sys
      from ext import Row
      print(njit(lambda rows: rows[0].x)((Row(x=int(sys.argv[1])),)))
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
cached-property-named-only-by-a-global-template:
  slow: true
  files:
    main.py: |
      import functools, sys
      class Config:
          @functools.cached_property
          def gain(self): return int(sys.argv[1])
      config, TEXT = Config(), "{0.gain}"
      config.gain
      def emit(context, builder, signature, args): return context.get_constant(numba.int64, int(TEXT.format(config)))
      k = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      print(njit(lambda: k())())
  steps:
  - {args: '2', prints: '2'}
  - {args: '3', prints: '3'}
attribute-of-a-global-held-by-id:
  slow: true
  files:
    main.py: |
      class Sink: pass
      class State:
          def __init__(self): self.sink = Sink()
      state = State()
      @numba.extending.intrinsic
      def where(typing):
          def emit(context, builder, signature, args):
              return builder.ptrtoint(context.add_dynamic_addr(builder, id(state.sink), info="sink"), context.get_value_type(numba.intp))
          return numba.intp(), emit
      print(njit(lambda: where())() == id(state.sink))
  steps:
  - {prints: 'True'}
  - {prints: 'True', warm: true}
intrinsic-numbers-names-in-a-private-table:
  slow: true
  files:
    main.py: |
      class Names(numba.types.Dummy):
          def __init__(self):
              self._codes = {}
              super().__init__("Names")
      names = Names()
      @numba.extending.intrinsic(prefer_literal=True)
      def code(typing, name):
          number = names._codes.setdefault(name.literal_value, len(names._codes))
          return numba.int64(name), lambda context, *_: context.get_constant(numba.int64, number)
      print(njit(lambda: code("a"))(), njit(lambda: code("b"))(), names._codes)
  steps:
  - {prints: '0 1 {''a'': 0, ''b'': 1}', says: [not-stored]}
  - {prints: '0 1 {''a'': 0, ''b'': 1}'}
