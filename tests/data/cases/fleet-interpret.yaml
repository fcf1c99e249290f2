# `on_miss="interpret"` and its workers.
imports-once:
  files:
    k.py: |
      open("imports", "a").write("x")
      @njit
      def f(x): return x + 1
      import collections
      Pair = collections.namedtuple("Pair", "a b")
      @njit
      def pair(x): return Pair(x, x)
    main.py: |
      import k
      k.f(1), k.f(1.0)
    named.py: |
      import time, k
      k.pair(1), k.pair(1.0)
      while not k.pair.signatures: k.pair(1.0), time.sleep(0.1)
      k.pair(True)
  steps:
  - shell: jitwarm run -q --on-miss interpret main.py && cat imports
    prints: x
  # A worker needs the class itself, so the module is imported one more time in all.
  - shell: rm imports && jitwarm run --on-miss interpret named.py && cat imports
    prints: xx
    never_says: [worker-compile]
math-does-not-raise:
  files:
    main.py: |
      import math
      @njit
      def sigmoid(x): return 1 / (1 + math.exp(-x))
      @njit
      def roots(a):
          for i in range(len(a)): a[i] = math.sqrt(a[i])
      a = np.array([4.0, -1.0, 9.0])
      roots(a)
      print(sigmoid(-1000.0), a.tolist())
  steps:
  - shell: jitwarm run -q --on-miss interpret main.py
    prints: 0.0 [2.0, nan, 3.0]
retries-a-killed-worker:
  files:
    main.py: |
      import time, psutil, jitwarm
      jitwarm.enable(on_miss="interpret")
      @njit
      def f(x): return x + 1
      f(1)
      while not (workers := psutil.Process().children()): time.sleep(0.01)
      workers[0].kill()
      for _ in range(120):
          f(1)
          if f.signatures: break
          time.sleep(0.25)
      print(len(f.signatures))
  steps:
  - shell: python main.py
    prints: '1'
bounds-its-workers:
  files:
    main.py: |
      import threading, time, psutil, jitwarm
      from numba.extending import overload
      jitwarm.enable(on_miss="interpret")
      def same(x): pass
      @overload(same)
      def _(x): return lambda x: x
      @njit
      def f(x): return same(x)
      threads = [threading.Thread(target=f, args=(t(1),)) for t in (np.int8, np.int16, np.int32, np.int64, np.float32)]
      for each in threads: each.start()
      peak = 0
      while any(each.is_alive() for each in threads):
          peak = max(peak, len(psutil.Process().children()))
          time.sleep(0.1)
      print("bounded" if peak <= 2 else f"{peak} workers on one core")
  steps:
  - shell: taskset -c 0 python main.py
    prints: bounded
