# `cover` reaches the functions that a library generates for other inputs.
cover-reaches-through-a-library:
  slow: true
  files:
    lib.py: |
      import functools
      @functools.cache
      def kernel(dtype):
          kind = dtype.type
          return njit(lambda a, low: (a[a > low] * kind(2)).sum())
      def doubled(table, bounds):
          total = kernel(table["v"].dtype)(table["v"], bounds[0])
          table["v"] = None
          return float(total)
    train.py: |
      import jitwarm, lib
      table = {"v": np.ones(4)}
      jitwarm.cover(lib.doubled, table, bounds=(0.0, 1.0))
      print(table["v"].tolist())
    main.py: |
      import lib
      a = np.ones(4)
      print([lib.doubled({"v": v}, b) for v, b in [(a.astype("f4"), (0.0, 1.0)), (a[::2], (0.0, 1.0)), (a, (0, 1))]])
  steps:
  - shell: jitwarm record -o m.yaml train.py
    prints: '[1.0, 1.0, 1.0, 1.0]'
  - shell: rm -r "$JITWARM_STORE" && jitwarm warm m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '[8.0, 4.0, 8.0]'
    warm: true
a-workload-plans-a-callee-that-python-calls-first:
  slow: true
  files:
    k.py: |
      @njit
      def inner(x): return x + 1
      @njit
      def outer(x): return inner(x) * 2
    train.py: |
      import k
      k.outer(1), k.inner(1)
    main.py: |
      import k
      print(k.inner(1))
  steps:
  - shell: jitwarm record --workload -o m.yaml train.py && jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '2'
  - shell: rm -r "$JITWARM_STORE" && jitwarm warm m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '2'
    warm: true
a-factorys-second-function-loads-if-it-only-passes-a-function-on:
  slow: true
  files:
    lib.py: |
      import functools
      @njit
      def repeat(step, n):
          if n < 2: return step(n)
          return repeat(step, n - 1) + repeat(step, n - 2)
      @functools.cache
      def make(schema):
          step = njit(lambda x: x + 1)
          start = njit(lambda n: repeat(step, n))
          return njit(lambda x: x * start(int(x))), njit(lambda: step), step
    main.py: |
      import lib
      print(lib.make("a")[0](3), lib.make("b")[0](3.0))
    same.py: |
      import lib
      print([give() is step for _, give, step in map(lib.make, "ab")])
  steps:
  - cycle: true
    prints: 15 15.0
  - {script: same.py, prints: '[True, True]'}
  - {script: same.py, prints: '[True, True]', warm: true}
