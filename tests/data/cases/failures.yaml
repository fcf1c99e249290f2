# Compiles that fail, and compilers that a program has changed.
overload-is-added-for-an-unsupported-numpy-function:
  files:
    extras.py: |
      pass
    main.py: |
      import extras
      @njit
      def f(p, x): return np.polyval(p, x)
      try: print(f(np.ones(2), 2.0))
      except numba.TypingError: print("TypingError")
  steps:
  - {prints: TypingError}
  - write:
      extras.py: |
        @numba.extending.overload(np.polyval)
        def _(p, x): return lambda p, x: p[0] * x + p[1]
    prints: '3.0'
overload-is-added-after-an-uncaught-error:
  files:
    main.py: |
      import math
      @njit
      def f(n): return math.comb(n, 2)
      print(f(4))
  steps:
  - {status: 1}
  - write:
      main.py: |
        import math
        @numba.extending.overload(math.comb)
        def _(n, k): return lambda n, k: n * (n - 1) // 2
        @njit
        def f(n): return math.comb(n, 2)
        print(f(4))
    prints: '6'
overload-is-added-and-a-fallback-is-still-taken:
  files:
    main.py: |
      import sys
      from numba.extending import overload
      if sys.argv[1:]:
          @overload(np.polyval)
          def _(p, x): return lambda p, x: 50
      def op(x): pass
      @overload(op)
      def _(x): return lambda x: np.polyval(x, x)
      @overload(op)
      def _(x): return lambda x: -2
      @njit
      def f(x): return op(x)
      print(f(1))
  steps:
  - {prints: '-2'}
  - {args: extra, prints: '50'}
overload-is-added-and-a-loop-stays-in-object-mode:
  files:
    main.py: |
      import sys
      if sys.argv[1:]:
          @numba.extending.overload(np.polyval)
          def _(p, x): return lambda p, x: 50
      p = np.ones(1)
      @numba.jit(forceobj=True)
      def f(n):
          s = 0
          for i in range(n): s += np.polyval(p, i)
          return s
      print(f(3))
  steps:
  - {prints: '3.0'}
  - {args: extra, prints: '150'}
collector-runs-while-a-jitclass-method-is-named:
  files:
    main.py: |
      import gc
      from numba.experimental import jitclass
      @jitclass([("v", numba.int64)])
      class C:
          def __init__(self): self.v = 1
          def m(self, x): return x
      def make(k):
          @njit
          def f(x): return x * k
          return f
      c = C()
      njit(lambda x: x + 1)(1)
      for x in 1, 2.0, True:
          gc.collect()
          garbage = [make(2)]
          garbage.append(garbage)
          del garbage
          print(c.m(x), end=" ")
  steps:
  - {prints: 1 2.0 True}
  - {prints: 1 2.0 True}
pass-reads-annotations:
  files:
    passes.py: &passes |
      from numba.core import ir
      from numba.core.compiler import CompilerBase, DefaultPassBuilder
      from numba.core.compiler_machinery import FunctionPass, register_pass
      from numba.core.untyped_passes import IRProcessing
      def bump(state, k):
          for block in state.func_ir.blocks.values():
              for a in block.find_insts(ir.Assign):
                  if isinstance(a.value, ir.Const): a.value.value += k
          return True
      def pipeline(step):
          class Pipeline(CompilerBase):
              def define_pipelines(self):
                  pm = DefaultPassBuilder.define_nopython_pipeline(self.state)
                  pm.add_pass_after(step, IRProcessing)
                  pm.finalize()
                  return [pm]
          return Pipeline
    lib.py: |
      from passes import *
      @register_pass(mutates_CFG=False, analysis_only=False)
      class Hints(FunctionPass):
          _name = "hints"
          def __init__(self): FunctionPass.__init__(self)
          def run_pass(self, state):
              if state.func_id.func.__annotations__.get("return") is float: state.return_type = numba.float64
              return False
      Pipeline = pipeline(Hints)
    main.py: |
      import lib
      @njit(pipeline_class=lib.Pipeline)
      def f(x) -> int: return x + 1
      print(f(1))
  steps:
  - {prints: '2'}
  - write:
      main.py: |
        import lib
        @njit(pipeline_class=lib.Pipeline)
        def f(x) -> float: return x + 1
        print(f(1))
    prints: '2.0'
pass-reads-the-globals-of-the-function:
  files:
    passes.py: *passes
    main.py: |
      import sys
      from passes import *
      OFFSET = int(sys.argv[1])
      @register_pass(mutates_CFG=False, analysis_only=False)
      class P(FunctionPass):
          _name = "p"
          def __init__(self): FunctionPass.__init__(self)
          def run_pass(self, state): return bump(state, state.func_id.func.__globals__.get("OFFSET", 0))
      @njit(pipeline_class=pipeline(P))
      def f(x): return x + 1
      print(f(1))
  steps:
  - {args: '0', prints: '2'}
  - {args: '5', prints: '7'}
pass-instance-is-configured:
  files:
    passes.py: *passes
    lib.py: |
      import os
      from passes import *
      SETTINGS = {"k": int(os.environ["K"])}
      @register_pass(mutates_CFG=False, analysis_only=False)
      class P(FunctionPass):
          _name = "p"
          def __init__(self):
              FunctionPass.__init__(self)
              self.k = SETTINGS.pop("k")
          def run_pass(self, state): return bump(state, self.k)
    main.py: |
      import lib
      @njit(pipeline_class=lib.pipeline(lib.P))
      def f(x): return x + 1
      print(f(1))
  steps:
  - {env: {K: '0'}, prints: '2'}
  - {env: {K: '5'}, prints: '7'}
rewrite-reads-the-globals-of-the-function:
  files:
    main.py: |
      import sys
      from numba.core import ir, rewrites
      MAGIC = int(sys.argv[1])
      @rewrites.register_rewrite("before-inference")
      class R(rewrites.Rewrite):
          def match(self, func_ir, block, typemap, calltypes):
              self.block, self.func = block, func_ir.func_id.func
              self.found = [a for a in block.find_insts(ir.Assign) if isinstance(a.value, ir.Const) and a.value.value == 777]
              return bool(self.found)
          def apply(self):
              for a in self.found: a.value.value = self.func.__globals__["MAGIC"]
              return self.block
      @njit
      def f(x): return x + 777
      print(f(1))
  steps:
  - {args: '1', prints: '2'}
  - {args: '5', prints: '6'}
callees-warning-as-error-leaves-it-compiled:
  files:
    main.py: |
      import sys, warnings
      warnings.simplefilter(sys.argv[1], numba.NumbaPerformanceWarning)
      @njit(parallel=True)
      def g(x): return x + 2
      @njit
      def f(x): return g(x)
      for each in f, g:
          try: print(each(1), end=" ")
          except Warning: print("warned", end=" ")
  steps:
  - {args: ignore, prints: 3 3}
  - {args: error, prints: warned 3}
overload-probes-a-callee-that-fails:
  files:
    main.py: |
      @njit
      def fast(x): return x.sum()
      def op(x): pass
      @numba.extending.overload(op)
      def _(x):
          try: fast.compile((x,))
          except numba.TypingError: return lambda x: x
          return lambda x: fast(x)
      @njit
      def f(x): return op(x)
      print(f(1))
  steps:
  - {prints: '1'}
  - {warm: true, prints: '1'}
overload-is-added-and-the-cell-is-run-again:
  files:
    main.py: |
      import math
      def cell():
          @njit
          def f(x): return math.isqrt(x)
          try: print(f(9), end=" ")
          except numba.TypingError: print("TypingError", end=" ")
      cell()
      @numba.extending.overload(math.isqrt)
      def _(x): return lambda x: int(math.sqrt(x))
      cell()
  steps:
  - {prints: TypingError 3}
missing-attribute-of-a-module-compiles-each-time:
  files:
    main.py: |
      import math
      @njit
      def f(x): return math.nope(x)
      try: f(1)
      except Exception as e: print(type(e).__name__)
  steps:
  - {prints: AttributeError}
  - {warm: true, prints: AttributeError}
