# From a miss to the next build, and what a miss says.
a-log-mends-the-manifest:
  slow: true
  files:
    k.py: |
      @njit
      def f(x): return x + 1
      def make(n): return njit(lambda x: x * n)
    m.yaml: |
      version: 1
      functions:
        - {function: "k:f", signatures: ["(int64,)"]}  # kept
    main.py: |
      import k
      print(k.f(1), k.f(1.5), k.make(3)(2))
  steps:
  - shell: jitwarm run -q --manifest m.yaml --log log main.py
  - shell: jitwarm record --from-log log -o m.yaml && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml && cat m.yaml
    says:
    - '# kept'
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: 2 2.5 6
    warm: true
refusal-names-my-line:
  slow: true
  files:
    site-packages/lib.py: |
      @njit
      def _kernel(_0): return _0[0]
      def total(column): return _kernel(np.asarray(column))
    main.py: |
      import sys
      sys.path.insert(0, "site-packages")
      import lib
      lib.total([1.0])
  steps:
  - shell: jitwarm run -q --strict --log log main.py 2>/dev/null; jitwarm report log
    says:
    - 'main.py:'
report-admits-uncovered-misses:
  slow: true
  files:
    lib.py: |
      def make():
          space = {}
          exec("def g(x): return x * 2", space)
          g = njit(space["g"])
          @njit
          def f(x): return g(x) + 1
          return f
    k.py: |
      @njit
      def f(x): return x + 1
    main.py: |
      import k, lib
      k.f(1.0), lib.make()(1.0)
    m.yaml: |
      version: 1
  steps:
  - shell: jitwarm run -q --manifest m.yaml --log log main.py
  - shell: jitwarm report log
    never_says:
    - 'These manifest lines would cover the misses:'
other-script-is-no-change:
  slow: true
  files:
    main.py: |
      @njit
      def f(x): return x + 1
      f(1)
    other.py: |
      @njit
      def f(x): return x * 7
      f(1)
  steps:
  - {}
  - shell: jitwarm run -v other.py
    never_says:
    - its code changed
first-dict-write-after-warm:
  sees_compiles: true
  slow: true
  files:
    work.py: |
      from numba.typed import Dict
      def go():
          limits = Dict.empty(numba.types.unicode_type, numba.float64)
          limits["a"] = 0.5
          return limits["a"]
    once.py: |
      import work
      work.go()
    main.py: |
      import sys, jitwarm, work
      if "warm" in sys.argv: jitwarm.warm("m.yaml", strict=True)
      before = len(sys.modules)
      answer = work.go()
      print(answer, "few imports" if len(sys.modules) - before < 25 else f"{len(sys.modules) - before} modules imported by the first call")
  steps:
  - shell: jitwarm record -o m.yaml once.py
  - shell: python main.py warm
    prints: 0.5 few imports
    warm: true
another-programs-function-is-no-change:
  slow: true
  files:
    main.py: &reads |
      import sys
      N = len(sys.argv[0])
      @njit
      def f(x): return x + N
      f(1)
    other.py: *reads
    elsewhere/main.py: |
      @njit
      def f(x): return x * 7
      f(1)
  steps:
  - {}
  - shell: jitwarm run -v other.py && jitwarm run -v elsewhere/main.py
    says:
    - __main__:f compiled
    never_says:
    - its code changed
    - global N
  - shell: sed -i.old 's/x + N/x - N/' other.py && jitwarm run -v other.py
    says:
    - its code changed
