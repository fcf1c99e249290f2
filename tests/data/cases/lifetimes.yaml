# A loaded result keeps alive all that a compiled one does, and no more.
big-table-is-rebound-after-a-load:
  files:
    main.py: |
      import gc
      TABLE = np.full(5_000_000, 7.0)
      @njit
      def f(i): return TABLE[i]
      print(f(1000), flush=True)
      TABLE = None
      gc.collect()
      print(f(1000))
  steps:
  - prints: |-
      7.0
      7.0
  - warm: true
    prints: |-
      7.0
      7.0
notebook-redefines-a-function-that-is-returned:
  files:
    main.py: |
      import gc
      @njit
      def step(x): return x + 1
      @njit
      def choose(): return step
      print(choose()(1), flush=True)
      @njit
      def step(x): return x + 100
      gc.collect()
      junk = [njit(lambda x: -1) for _ in range(50)]
      print(choose()(1))
  steps:
  - prints: |-
      2
      2
  - warm: true
    prints: |-
      2
      2
callback-and-table-outlive-a-reload:
  files:
    lib.py: |
      import ctypes
      TABLE = np.full(5_000_000, 7.0)
      double = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: 2 * x)
      @njit(inline="always")
      def look(i): return TABLE[i]
      @njit
      def f(i): return double(look(i))
    main.py: |
      import gc, importlib, lib
      old = lib.f
      old(1000)
      importlib.reload(lib)
      gc.collect()
      print(old(1000), lib.f(1000))
  steps:
  - {prints: 14.0 14.0}
  - {prints: 14.0 14.0, warm: true}
what-a-dropped-function-held-is-freed:
  files:
    main.py: |
      import gc, weakref
      @njit
      def apply(g): return g(3)
      def make():
          table = np.full(200_000, 7.0)
          g = njit(lambda i: table[i])
          return apply(g), [weakref.ref(g), weakref.ref(table)]
      value, references = make()
      gc.collect(); gc.collect()
      print(value, [each() is None for each in references])
  steps:
  - {prints: '7.0 [True, True]'}
  - {prints: '7.0 [True, True]', warm: true}
