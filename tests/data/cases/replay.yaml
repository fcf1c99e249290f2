# What a load leaves for a later compile, what it must not run twice, and graphs of values that are hard to walk.
routine-global-changes-after-a-load:
  files:
    params.py: |
      GAIN = 2
    main.py: |
      import params, sys
      K = 3
      def routine(x): return x * K * params.GAIN
      @numba.extending.intrinsic
      def scaled(typing, x):
          return x(x), lambda context, builder, signature, args: context.compile_internal(builder, routine, signature, args)
      print(njit(lambda x: scaled(x))(1.0))
      if sys.argv[1] == "both":
          K, params.GAIN = 5, 7
          print(njit(lambda x: scaled(x) + 1)(1.0))
  steps:
  - {args: one, prints: '6.0'}
  - {args: one, prints: '6.0', warm: true}
  - {args: both, prints: "6.0\n7.0"}
loaded-intrinsic-has-typed-a-call-that-a-later-compile-lowers:
  files:
    main.py: |
      import sys
      @numba.extending.intrinsic
      def total(typing, a):
          function = typing.resolve_value_type(np.nansum)
          inner = function.get_call_type(typing, (a,), {})
          return inner, lambda context, builder, signature, args: context.get_function(function, inner)(builder, args)
      print(njit(lambda a: total(a))(np.ones(3)))
      if sys.argv[1] == "both": print(njit(lambda a: total(a) + 1)(np.ones(3)))
  steps:
  - {args: one, prints: '3.0'}
  - {args: both, prints: "3.0\n4.0"}
  - {args: both, prints: "3.0\n4.0", warm: true}
intrinsic-calls-a-jitted-function-that-changes:
  files:
    lib.py: |
      import os
      K = int(os.environ["K"])
      @njit
      def helper(x): return x * K
      @numba.extending.intrinsic
      def through(typing, x):
          def emit(context, builder, signature, args):
              result = helper.get_compile_result(signature)
              context.add_linking_libs([result.library])
              return context.call_internal(builder, result.fndesc, signature, args)
          return x(x), emit
      @njit
      def f(x): return through(x)
    main.py: |
      import lib
      print(lib.f(10.0))
  steps:
  - {env: {K: '2'}, prints: '20.0'}
  - {env: {K: '3'}, prints: '30.0'}
  - {env: {K: '2'}, prints: '20.0', warm: true}
intrinsic-draws-from-a-seeded-generator:
  files:
    main.py: |
      import random
      random.seed(1)
      @numba.extending.intrinsic
      def salt(typing):
          return numba.int64(), lambda context, *_: context.get_constant(numba.int64, random.randrange(100))
      print(njit(lambda: salt())(), random.randrange(100))
  steps:
  - {prints: 17 72, says: [changes the global random generator, not-stored]}
  - {prints: 17 72}
intrinsic-steps-a-counter-in-a-class:
  files:
    lib.py: |
      class Sites:
          count = 0
          @classmethod
          def next(cls):
              cls.count += 1
              return cls.count
      @numba.extending.intrinsic
      def site(typing):
          return numba.int64(), lambda context, *_: context.get_constant(numba.int64, Sites.next())
      @njit
      def f(): return site()
    main.py: |
      import jitwarm, lib
      jitwarm.will_compile(lib.f)
      print(lib.f(), lib.Sites.count)
  steps:
  - {prints: 1 1, says: [not-stored]}
  - {prints: 1 1}
intrinsic-that-cannot-be-replayed-is-proved:
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      @numba.extending.intrinsic
      def name_length(typing):
          return numba.int64(), lambda context, *_: context.get_constant(numba.int64, K * len(context.fndesc.qualname))
      @njit
      def four(): return name_length()
      print(four())
  steps:
  - {args: '2', prints: '8'}
  - {args: '2', prints: '8', never_says: [not-stored]}
  - {args: '2', prints: '8', warm: true}
  - {args: '3', prints: '12'}
helper-keeps-the-settings-of-a-loaded-caller:
  files:
    main.py: |
      import os, sys
      a, ok, bad = np.arange(10.0)[:3], np.array([1]), np.array([5])
      njit(lambda a, i: np.take_along_axis(a, i, 0))(a, ok)
      if sys.argv[1] == "both":
          os.environ["NUMBA_BOUNDSCHECK"] = "1"
          print(njit(lambda a, i: np.take_along_axis(a, i, 0) + 1)(a, bad))
  steps:
  - {args: one}
  - {args: both, prints: '[6.]'}
  - {args: both, prints: '[6.]', warm: true}
loaded-caller-has-had-the-helpers-warning:
  slow: true
  files:
    main.py: |
      import sys, warnings
      def fill(k):
          d = numba.typed.Dict.empty(numba.int8, numba.int64); d[k] = 1
          return len(d)
      for function in (njit(fill), njit(fill, nogil=True), njit(fill))[len(sys.argv) - 2 : int(sys.argv[1])]:
          with warnings.catch_warnings(record=True) as heard:
              warnings.simplefilter("always")
              function(300)
          print(len(heard), end=" ")
  steps:
  - {args: '1', prints: '1'}
  - {args: '3', prints: 1 0 0}
  - {args: '3', prints: 1 0 0, warm: true}
  - {args: 3 1, prints: 1 0, warm: true}
llvm-option-set-before-numba-is-imported:
  files:
    early.txt: |
      import sys
      from llvmlite.binding import set_option
      for option in sys.argv[1:]: set_option("", "-" + option)
      import numba, numpy as np
      a = np.ones(1024, np.float32); a[0] = 2**24
      print(numba.njit(lambda a: a.sum(), fastmath=True)(a) == 2**24)
  steps:
  - {shell: jitwarm run early.txt, prints: 'False'}
  - {shell: jitwarm run early.txt force-vector-width=1 force-vector-interleave=1, prints: 'True'}
patch-release-of-python:
  files:
    main.py: |
      import collections, sys
      version = collections.namedtuple("version_info", "major minor micro releaselevel serial")(*sys.version_info)
      sys.version_info = version._replace(micro=int(sys.argv[1]))
      print(njit(lambda: 1)())
  steps:
  - {args: '40', prints: '1'}
  - {args: '41', prints: '1', warm: true}
intrinsic-closes-over-a-large-graph:
  files:
    main.py: |
      import resource
      resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
      class City:
          def __init__(self, number): self.number, self.roads = number, set()
      def make():
          nested, rooms, cities = (), [{"doors": []} for _ in range(30)], list(map(City, range(30)))
          for _ in range(60): nested = nested, nested
          for room in rooms: room["doors"] += rooms
          for city in cities: city.roads.update(cities)
          @numba.extending.intrinsic
          def size(typing):
              n = len(nested) + len(rooms) + len(cities)
              return numba.int64(), lambda context, *_: context.get_constant(numba.int64, n)
          return njit(lambda: size())
      print(make()())
  steps:
  - {prints: '62'}
  - {prints: '62', warm: true}
global-is-read-in-a-block-and-outside:
  files:
    main.py: |
      import sys, types
      config = types.ModuleType("config")
      config.GAIN, config.OFFSET = K, _ = int(sys.argv[1]), int(sys.argv[2])
      @njit
      def f(x):
          with numba.objmode(y="int64"):
              y = config.OFFSET + K
          return y + K * x * config.GAIN
      print(f(10))
  steps:
  - {args: 2 1, prints: '43'}
  - {args: 2 5, prints: '47', warm: true}
  - {args: 3 5, prints: '98'}
dispatcher-subclass-settles-its-signatures-late:
  files:
    lib.py: |
      from numba.core.registry import CPUDispatcher
      class OnFirstUse(CPUDispatcher):
          def settle(self):
              if self._can_compile:
                  self.compile("float32(float32)")
                  self.disable_compile()
          def get_call_template(self, args, kws):
              self.settle()
              return super().get_call_template(args, kws)
      third = OnFirstUse(lambda x: x / 3, targetoptions={"nopython": True})
      @njit
      def f(x): return third(x)
    main.py: |
      import lib
      print(lib.f(1.0), lib.third(1.0))
  steps:
  - {prints: 0.3333333432674408 0.3333333432674408}
  - {prints: 0.3333333432674408 0.3333333432674408, warm: true}
  - {prints: 0.3333333432674408 0.3333333432674408, cycle: true}
pandas-apply:
  slow: true
  needs: [pandas]
  files:
    main.py: |
      import pandas as pd
      def spread(row): return row["b"] - row["a"]
      print(pd.DataFrame({"a": [1.0, 2.0], "b": [4.0, 8.0]}).apply(spread, axis=1, engine="numba").tolist())
  steps:
  - {prints: '[3.0, 6.0]', never_says: [not-stored]}
  - {prints: '[3.0, 6.0]', warm: true}
numba-takes-functions-from-another-package:
  files:
    colorama/__init__.txt: |
      import os
      __version__ = "0.4.6"
      class Codes:
          def __getattr__(self, name): return ""
      Fore = Style = Codes()
      def init(**options): return os.getpid()
      reinit = deinit = init
    main.py: |
      print(numba.core.errors.init.__module__, njit(lambda: 1)())
  steps:
  - {shell: mv colorama/__init__.txt colorama/__init__.py; jitwarm run main.py, prints: colorama 1, never_says: [not-stored]}
  - {prints: colorama 1, warm: true}
callee-in-memory-whose-intrinsic-would-now-emit-other-code:
  slow: true
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      def emit(context, builder, signature, args):
          k = K
          return context.compile_internal(builder, lambda: k, signature, args)
      constant = numba.extending.intrinsic(lambda typing: (numba.int64(), emit))
      callee = njit(lambda: constant())
      callee()
      K = 11
      print(njit(lambda: callee() + 1)())
  steps:
  - {args: '7', prints: '8'}
  - {args: '7', prints: '8', warm: true}
  - {args: '2', prints: '3'}
intrinsic-in-a-callee-that-takes-a-lambda:
  files:
    main.py: |
      import sys
      K = int(sys.argv[1])
      @numba.extending.intrinsic
      def constant(typing): return numba.int64(), lambda context, *_: context.get_constant(numba.int64, K)
      apply = njit(lambda f, x: f(x) + constant())
      print(njit(lambda x: apply(lambda y: y, x))(0))
  steps:
  - {args: '1', prints: '1'}
  - {args: '5', prints: '5'}
  - {args: '1', prints: '1', warm: true}
callee-in-memory-has-asked-one-overload-about-two-types:
  slow: true
  files:
    main.py: |
      def half(x): pass
      @numba.extending.overload(half)
      def _(x): return (lambda x: x // 2) if isinstance(x, numba.types.Integer) else (lambda x: x / 2)
      inner = njit(lambda x: half(x))
      outer = njit(lambda x: inner(x) + 1)
      print(outer(1), outer(1.0))
  steps:
  - {prints: 1 1.5}
  - {prints: 1 1.5, warm: true}
