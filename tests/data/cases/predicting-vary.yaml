# What `vary` covers, and what `predict` names.
vary-covers-what-joblib-makes-read-only:
  slow: true
  needs:
  - joblib
  files:
    k.py: |
      @njit
      def first(x, out): out[0] = x[0]
      def work(x):
          first(x, out := np.zeros(1))
          return float(out[0])
    main.py: |
      import sys, k
      from joblib import Parallel, delayed
      print(Parallel(2)([delayed(k.work)(np.ones(int(sys.argv[1])))]))
  steps:
  - shell: jitwarm record --vary readonly -o m.yaml main.py 10 && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py 200000
    prints: '[1.0]'
    warm: true
vary-by-hand:
  slow: true
  files:
    k.py: |
      @njit
      def scaled(a, by): return (a * by).sum()
    m.yaml: |
      version: 1
      vary: [readonly, layout, precision, integers]
      functions:
        - {function: "k:scaled", signatures: ["(float64[:, ::1], float64)"]}
    main.py: |
      import k
      a = np.ones((4, 4))
      print([float(k.scaled(*args)) for args in [(a.T, 2.0), (a[::2, ::2], 2.0), (a.astype("f4"), 2.0), (a, 2), (a.astype("i8"), 2.0),
                                                 (np.frombuffer(a.tobytes()).reshape(4, 4), 2.0)]])
  steps:
  - shell: jitwarm warm m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '[32.0, 8.0, 32.0, 32.0, 32.0, 32.0]'
    warm: true
predict-names-a-function-that-never-ran:
  slow: true
  files:
    k.py: |
      @njit
      def helper(x): return 2 * x
      @njit
      def usual(x): return helper(x) + 1
      @njit
      def month_end(x): return x - 1
    main.py: |
      import sys, k
      print(k.month_end(1.0) if sys.argv[1:] else k.usual(1.0))
  steps:
  - cycle: true
    prints: '3.0'
  - shell: jitwarm predict --check m.yaml
    status: 1
    says:
    - k:month_end
    never_says:
    - k:helper
predict-names-data-in-a-key:
  slow: true
  files:
    lib.py: |
      def mean(values):
          weights = tuple(np.ones(len(values)))
          @njit
          def kernel(x): return x[0] * weights[0]
          return kernel(values)
    main.py: |
      import sys, lib
      print(lib.mean(np.ones(int(sys.argv[1]))))
  steps:
  - shell: jitwarm record -o m.yaml main.py 40
  - shell: jitwarm predict m.yaml
    says:
    - weights
neighbours-of-a-captured-lazy-gufunc:
  slow: true
  files:
    main.py: |
      import sys, numba, numpy as np
      def make(k):
          @numba.guvectorize("(n)->(n)")
          def g(x, out):
              for i in range(len(x)): out[i] = x[i] * k
          return g
      x = np.ones(2, sys.argv[1]); out = np.empty_like(x)
      make(2)(x, out); print(out)
  steps:
  - shell: jitwarm record --vary precision -o m.yaml main.py float64 >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && jitwarm predict --check m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py float32
    prints: "[2. 2.]"
neighbours-of-a-call-that-passes-a-captured-function:
  slow: true
  files:
    k.py: |
      from numba import njit
      @njit
      def apply(f, x): return f(x)
    main.py: |
      import sys, k, numpy as np
      from numba import njit
      def make(n):
          @njit
          def f(v): return v[0] * n
          return f
      print(k.apply(make(2), np.ones(2, sys.argv[1])))
  steps:
  - shell: jitwarm record --vary precision -o m.yaml main.py float64 >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && jitwarm predict --check m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py float32
    prints: "2.0"
neighbours-of-a-compile-that-is-meant-to-fail:
  slow: true
  files:
    main.py: |
      import sys, json, numba, numpy as np
      @numba.njit
      def fmt(x): return json.dumps(float(x[0]))
      x = np.ones(2, sys.argv[1])
      try: print(fmt(x))
      except numba.TypingError: print(fmt.py_func(x))
  steps:
  - shell: jitwarm record --vary precision -o m.yaml main.py float64 >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && jitwarm predict --check m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py float32
    prints: "1.0"
neighbour-of-one-argument-of-a-jitclass-method:
  slow: true
  files:
    k.py: |
      from numba import float64
      from numba.experimental import jitclass
      @jitclass([("s", float64)])
      class A:
          def __init__(self): self.s = 1.0
          def add(self, x, w): return x[0] * w
    main.py: |
      import sys, k
      print(k.A().add(np.ones(2), 2 if sys.argv[1:] else 2.0))
  steps:
  - shell: jitwarm record --vary integers -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml -j 1
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py b
    prints: '2.0'
    warm: true
predict-names-a-factorys-second-product-and-not-its-callee:
  slow: true
  files:
    k.py: |
      def rolling(op):
          @njit
          def roll(x): return op(x[0], x[1])
          return roll
      @njit
      def lo(a, b): return min(a, b)
      @njit
      def hi(a, b): return max(a, b)
      rolling_min = rolling(lo)
      rolling_max = rolling(hi)
    main.py: |
      import sys, k
      print(k.rolling_max(np.ones(2)) if sys.argv[1:] else k.rolling_min(np.ones(2)))
  steps:
  - shell: jitwarm record -o m.yaml main.py
  - shell: jitwarm predict --check m.yaml
    status: 1
    says:
    - main.py
    never_says:
    - k:hi
