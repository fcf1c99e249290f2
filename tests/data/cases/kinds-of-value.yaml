# What Numba reads of each kind of value and from its own tables, and what it does not.
lazy-callee-has-a-declared-return-type:
  files:
    main.py: |
      import sys
      @njit
      def g(x): return x / 4
      if sys.argv[1] == "int": g.compile("int64(int64)")
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: int
    prints: '2'
  - args: lazy
    prints: '2.5'
lazy-ufunc-has-a-declared-loop:
  files:
    main.py: |
      import sys
      @numba.vectorize
      def g(x): return x / 4
      if sys.argv[1] == "int": g.add("int64(int64)")
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: int
    prints: '2'
  - args: lazy
    prints: '2.5'
wrapper-object-holds-another-function:
  files:
    kernels.py: |
      @njit
      def double(x): return 2 * x
      @njit
      def triple(x): return 3 * x
    main.py: |
      import sys, kernels
      class Counted:
          def __init__(self, fn): self.fn, self.calls = fn, 0
          def __call__(self, *args): self.calls += 1; return self.fn(*args)
          def __getattr__(self, name): return getattr(self.fn, name)
      g = Counted(getattr(kernels, sys.argv[1]))
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: double
    prints: '20'
  - args: triple
    prints: '30'
wrapper-object-holds-an-inlined-function:
  files:
    main.py: |
      import sys
      class Counted:
          def __init__(self, fn): self.fn, self.calls = fn, 0
          def __call__(self, *args): self.calls += 1; return self.fn(*args)
          def __getattr__(self, name): return getattr(self.fn, name)
      K = int(sys.argv[1])
      @Counted
      @njit(inline="always")
      def g(x): return x * K
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: '2'
    prints: '20'
  - args: '3'
    prints: '30'
wrapt-decorator-holds-another-function:
  needs: [wrapt]
  files:
    kernels.py: |
      @njit
      def double(x): return 2 * x
      @njit
      def triple(x): return 3 * x
    main.py: |
      import sys, wrapt, kernels
      @wrapt.decorator
      def traced(wrapped, instance, args, kwargs): return wrapped(*args, **kwargs)
      g = traced(getattr(kernels, sys.argv[1]))
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: double
    prints: '20'
  - args: triple
    prints: '30'
function-carries-another-numba-type:
  files:
    kernels.py: |
      @njit
      def double(x): return 2 * x
      @njit
      def triple(x): return 3 * x
    main.py: |
      import sys, kernels
      def g(x): raise NotImplementedError
      g._numba_type_ = getattr(kernels, sys.argv[1])._numba_type_
      @njit
      def f(x): return g(x)
      print(f(10))
  steps:
  - args: double
    prints: '20'
  - args: triple
    prints: '30'
lazy-proxy-of-an-array:
  needs: [werkzeug]
  files:
    main.py: |
      import sys
      from werkzeug.local import LocalProxy
      table = np.arange(4) * int(sys.argv[1])
      TABLE = LocalProxy(lambda: table)
      @njit
      def f(i): return TABLE[i]
      print(f(1))
  steps:
  - args: '2'
    prints: '2'
  - args: '3'
    prints: '3'
numba-type-property-reads-a-global:
  files:
    main.py: |
      import sys
      REAL = getattr(numba, sys.argv[1])
      class Real:
          @property
          def _numba_type_(self): return numba.types.NumberClass(REAL)
      real = Real()
      @njit
      def f(): return np.zeros(1, real).itemsize
      print(f())
  steps:
  - args: float32
    prints: '4'
  - args: float64
    prints: '8'
cffi-register-type:
  needs: [cffi]
  files:
    main.py: |
      import cffi, sys
      from numba.core.typing import cffi_utils
      ffi = cffi.FFI(); ffi.cdef("typedef struct tm tm; tm *gmtime(long *);"); gmtime = ffi.dlopen(None).gmtime
      cffi_utils.register_type(ffi.typeof("tm"), numba.from_dtype(np.dtype([(n, "i4") for n in sys.argv[1:]])))
      @njit
      def f(t): return numba.carray(gmtime(ffi.from_buffer(t)), 1)[0].sec
      print(f(np.array([125])))
  steps:
  - args: min sec
    prints: '2'
  - args: sec min
    prints: '5'
ctypes-table-is-extended:
  files:
    main.py: |
      import ctypes, sys
      from numba.core.typing import ctypes_utils
      ctypes_utils._FROM_CTYPES[ctypes.c_char] = getattr(numba, sys.argv[1])
      same = ctypes.CDLL(None).abs; same.restype, same.argtypes = ctypes.c_char, [ctypes.c_int]
      @njit
      def f(): return same(200)
      print(f())
  steps:
  - args: uint8
    prints: '200'
  - args: int8
    prints: '-56'
dtype-table-is-extended:
  files:
    main.py: |
      import sys
      from numba.np import numpy_support
      numpy_support.FROM_DTYPE[np.dtype("float16")] = getattr(numba, sys.argv[1])  # to get at the bits
      HALVES = np.array([-1], np.float16)
      @njit
      def f(): return HALVES[0]
      print(f())
  steps:
  - args: uint16
    prints: '48128'
  - args: int16
    prints: '-17408'
array-in-a-named-tuple-becomes-read-only:
  files:
    main.py: |
      import collections, sys
      table = np.zeros(200_000); table.flags.writeable = sys.argv[1] == "rw"
      STATE = collections.namedtuple("State", "table n")(table, 1)
      @njit
      def f(): STATE.table[0] += 1; return STATE.table[0]
      try: print(f())
      except numba.TypingError: print("TypingError")
  steps:
  - args: rw
    prints: '1.0'
  - args: ro
    prints: TypingError
enum-overrides-value:
  files:
    main.py: |
      import sys, enum
      BASE = int(sys.argv[1])
      class Port(enum.Enum):
          A = 1
          @property
          def value(self): return BASE + self._value_
      @njit
      def f(): return Port.A.value
      print(f())
  steps:
  - args: '10'
    prints: '11'
  - args: '20'
    prints: '21'
branch-pruned-by-an-enums-method:
  files:
    main.py: |
      import sys, enum
      class Level(enum.Enum):
          INFO, DEBUG = 1, 2
          def __ge__(self, other): return ORDER.index(self.name) >= ORDER.index(other.name)
      ORDER = sys.argv[1:]
      LEVEL, NEEDED = Level.INFO, Level.DEBUG
      @njit
      def f():
          if LEVEL >= NEEDED: return 1
          return 0
      print(f())
  steps:
  - args: INFO DEBUG
    prints: '0'
  - args: DEBUG INFO
    prints: '1'
named-tuple-constructor-signature:
  files:
    main.py: |
      import collections, sys
      Base = collections.namedtuple("Base", "a b")
      if sys.argv[1] == "xy":
          class P(Base):
              def __new__(cls, x, y): return super().__new__(cls, x, y)
      else:
          class P(Base):
              def __new__(cls, y, x): return super().__new__(cls, y, x)
      @njit
      def f(): return P(x=1, y=2).a
      print(f())
  steps:
  - args: xy
    prints: '1'
  - args: yx
    prints: '2'
set-literal-is-reordered:
  files:
    main.py: |
      @njit
      def f(): return [v for v in {0, 16, 32}]
      print(f())
  steps:
  - prints: '[32, 16, 0]'
  - write:
      main.py: |
        @njit
        def f(): return [v for v in {32, 16, 0}]
        print(f())
    prints: '[0, 16, 32]'
standard-function-is-made-jitable:
  files:
    main.py: |
      import colorsys, sys
      numba.extending.register_jitable(error_model=sys.argv[1])(colorsys.rgb_to_hsv)
      @njit
      def f(r): return colorsys.rgb_to_hsv(r, -1.0, -1.0)[1]
      try: print(f(0.0))
      except ZeroDivisionError: print("ZeroDivisionError")
  steps:
  - args: numpy
    prints: inf
  - args: python
    prints: ZeroDivisionError
standard-function-is-no-longer-jitable:
  files:
    main.py: |
      import colorsys, sys
      if sys.argv[1] == "yes": numba.extending.register_jitable(colorsys.rgb_to_hsv)
      @njit
      def f(r): return colorsys.rgb_to_hsv(r, 0.0, 0.0)[1]
      try: print(f(1.0))
      except numba.TypingError: print("TypingError")
  steps:
  - args: 'yes'
    prints: '1.0'
  - args: 'no'
    prints: TypingError
casting-rule-is-added:
  files:
    main.py: |
      import sys
      from numba.core.typeconv.rules import default_casting_rules as rules
      if sys.argv[1] == "single": rules.promote(numba.int32, numba.float32)
      @njit(["float32(float32)", "float64(float64)"])
      def third(x): return x / 3
      @njit
      def f(i): return third(i)
      print(f(np.int32(1)))
  steps:
  - args: stock
    prints: '0.3333333333333333'
  - args: single
    prints: '0.3333333432674408'
ufunc-loop-is-replaced:
  files:
    main.py: |
      import sys
      from numba.np import ufunc_db
      def rough(context, builder, sig, args): return builder.fadd(args[0], args[0].type(1.0))
      if sys.argv[1] == "rough": ufunc_db.get_ufunc_info(np.exp)["d->d"] = rough
      @njit
      def f(a): return np.exp(a)
      print(f(np.array([0.5])))
  steps:
  - args: stock
    prints: '[1.64872127]'
  - args: rough
    prints: '[1.5]'
parfor-replacement-is-removed:
  files:
    main.py: |
      import sys
      from numba.parfors import parfor
      if sys.argv[1] == "serial": del parfor.swap_functions_map["sum", "numpy"]  # for sums that do not depend on the threads
      @njit(parallel=True)
      def f(a): return np.sum(a)
      a = np.ones(1000, np.float32); a[0] = 2**24
      print(f(a) == 2**24)
  steps:
  - args: stock
    env:
      NUMBA_NUM_THREADS: '2'
    prints: 'False'
  - args: serial
    env:
      NUMBA_NUM_THREADS: '2'
    prints: 'True'
lowering-put-straight-into-the-context:
  files:
    main.py: |
      import math, sys
      from numba.core.registry import cpu_target
      def rough(context, builder, sig, args): return args[0]
      if sys.argv[1] == "rough": cpu_target.target_context.insert_func_defn([(rough, math.sin, (numba.float64,))])
      @njit
      def f(x): return math.sin(x)
      print(round(f(0.5), 3))
  steps:
  - args: stock
    prints: '0.479'
  - args: rough
    prints: '0.5'
objmode-helper-wraps-a-builtin:
  files:
    main.py: |
      import functools, math
      @functools.wraps(math.log)
      def log(*args): return math.log(*args)
      @njit
      def f(x):
          with numba.objmode(y="float64"):
              y = log(x)
          return y
      print(f(1.0))
  steps:
  - prints: '0.0'
    never_says:
    - store-fault
  - warm: true
    prints: '0.0'
objmode-reads-the-start-time:
  files:
    main.py: |
      import time
      START = time.time()
      @njit
      def f():
          with numba.objmode(t="float64"):
              t = time.time() - START
          return t >= 0
      print(f())
  steps:
  - prints: 'True'
  - warm: true
    prints: 'True'
objmode-helper-reads-a-run-id:
  files:
    main.py: |
      import uuid
      RUN = uuid.uuid4().hex
      def report(x): return len(f"{RUN} {x}")
      @njit
      def f(x):
          with numba.objmode(n="int64"):
              n = report(x)
          return n
      print(f(1))
  steps:
  - prints: '34'
  - warm: true
    prints: '34'
objmode-reads-a-typed-dict:
  files:
    main.py: |
      TABLE = numba.typed.Dict(); TABLE[1] = 2
      @njit
      def f():
          with numba.objmode(v="int64"):
              v = TABLE[1]
          return v
      print(f())
  steps:
  - prints: '2'
  - warm: true
    prints: '2'
fastmath-set-in-a-lifted-loop:
  files:
    main.py: |
      @numba.jit(forceobj=True, fastmath={"nnan", "ninf", "nsz", "arcp"})
      def f(n):
          object()
          s = 0.0
          for i in range(n): s += i
          return s
      print(f(4))
  steps:
  - env:
      PYTHONHASHSEED: '1'
    prints: '6.0'
  - warm: true
    prints: '6.0'
    env:
      PYTHONHASHSEED: '2'
big-matrix-stays-live:
  files:
    main.py: |
      M = np.matrix(np.zeros((400, 400)))
      @njit
      def f(): return M[0, 0]
      f(); M[0, 0] = 5
      print(f())
  steps:
  - prints: '5.0'
  - warm: true
    prints: '5.0'
big-array-subclass-by-content:
  files:
    main.py: |
      class Field(np.ndarray): pass
      NOISE = np.random.default_rng().random(200_000).view(Field)
      @njit
      def f(): return NOISE[0] < 1
      print(f())
  steps:
  - prints: 'True'
  - warm: true
    prints: 'True'
