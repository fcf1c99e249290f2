# Listed signatures that the program has not called yet, and manifests that change.
warming-fills-a-cached-property:
  slow: true
  files:
    lib.py: |
      import functools
      class Config:
          base = 1
          @functools.cached_property
          def gain(self): return 2 * self.base
      config = Config()
      @numba.extending.intrinsic
      def gain(typing):
          return numba.int64(), lambda context, *_: context.get_constant(numba.int64, config.gain)
      @njit
      def f(x): return x * gain()
    m.yaml: |
      functions:
      - {function: 'lib:f', signatures: ['(int64,)']}
    main.py: |
      import lib
      lib.config.base = 5
      print(lib.f(1), lib.config.gain)
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null 2>&1; python -m jitwarm run --manifest m.yaml main.py, prints: 10 10}
warming-fills-the-memo-of-an-overload:
  files:
    lib.py: |
      import functools, os
      @functools.cache
      def gain(): return int(os.environ.get("GAIN", 2))
      def scaled(x): pass
      @numba.extending.overload(scaled)
      def _(x):
          k = gain()
          return lambda x: x * k
      @njit
      def f(x): return scaled(x)
    m.yaml: |
      functions:
      - {function: 'lib:f', signatures: ['(int64,)']}
    main.py: |
      import lib, os
      os.environ["GAIN"] = "5"
      print(lib.f(1), lib.gain())
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null 2>&1; python -m jitwarm run --manifest m.yaml main.py, prints: 5 5}
offer-of-a-function-that-takes-a-literal:
  files:
    lib.py: |
      @njit
      def f(n): return numba.literally(n) + 1
    main.py: |
      import lib
      print(lib.f(3))
  steps:
  - {cycle: true, prints: '4'}
offer-used-as-a-first-class-function:
  slow: true
  files:
    lib.py: |
      @njit
      def g(x): return x * 2
      @njit(numba.float64(numba.types.FunctionType(numba.float64(numba.int64)), numba.int64))
      def apply(function, x): return function(x)
    m.yaml: |
      functions:
      - {function: 'lib:g', signatures: ['(int64,)']}
    main.py: |
      import lib
      print(lib.apply(lib.g, 3), lib.g(3))
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null 2>&1; python -m jitwarm run --manifest m.yaml main.py, prints: 6.0 6.0}
inspecting-an-offer-installs-its-callees:
  slow: true
  files:
    lib.py: |
      K = 1
      @njit
      def g(x): return x + K
      @njit
      def f(x): return g(x)
    m.yaml: |
      functions:
        - {function: 'lib:f', signatures: ['(int64,)', '(float64,)']}
    main.py: |
      import io, lib
      lib.f(1)
      lib.f.inspect_types(file=io.StringIO())
      lib.K = 5
      print(lib.f(1.0))
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null 2>&1; python -m jitwarm run --manifest m.yaml main.py, prints: '6.0'}
manifest-is-removed-while-it-warms:
  slow: true
  files:
    lib.py: |
      import os
      if "JITWARM_WORKER" in os.environ and os.path.exists("m.yaml"): os.remove("m.yaml")
      @njit
      def f(x): return x
    m.yaml: |
      functions:
        - {function: 'lib:f', signatures: ['(int64,)']}
    main.py: |
      pass
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null}
inspecting-an-offer-that-returns-a-jitclass:
  slow: true
  files:
    lib.py: |
      @numba.experimental.jitclass([("v", numba.float64)])
      class Box:
          def __init__(self, v): self.v = v
      @njit
      def make(v): return Box(v)
    main.py: |
      import lib
      lib.make.inspect_llvm()
      print(lib.make(2.0).v)
  steps:
  - {cycle: true, prints: '2.0'}
offer-is-a-candidate-for-a-jitted-caller:
  slow: true
  files:
    lib.py: |
      @njit
      def apply(function, x): return function(x)
      @njit
      def positive(x): return x > 0
    m.yaml: |
      functions:
        - {function: 'lib:apply', signatures: ['(FunctionType(float64(float64)), float64)']}
    main.py: |
      import lib
      print(njit(lambda x: lib.apply(lib.positive, x))(1), lib.positive(1.0))
  steps:
  - {shell: python -m jitwarm warm m.yaml -j 1 >/dev/null 2>&1; python -m jitwarm run --manifest m.yaml main.py, prints: True True}
record-adds-to-an-unindented-list:
  slow: true
  files:
    lib.py: |
      @njit
      def g(x): return x * 2
      @njit(numba.float64(numba.types.FunctionType(numba.float64(numba.int64)), numba.int64))
      def apply(function, x): return function(x)
    m.yaml: |
      functions:
      - {function: 'lib:g', signatures: ['(int64,)']}
    main.py: |
      import lib
      print(lib.apply(lib.g, 3), lib.g(3))
  steps:
  - {shell: python -m jitwarm record -o m.yaml main.py, prints: 6.0 6.0}
