# Every way in which a value or a piece of code reaches machine code. `@A|B@` is A at first, and B after the edit.
# Each text is a module whose `run()` gives the answer. A name that ends in "!" is one that cannot be stored.
constant: |
  @njit
  def f(x): return x + @1|2@
  run = lambda: f(1)
constant-type: |
  @njit
  def f(x): return x * @1|1.0@
  run = lambda: f(1)
negative-zero: |
  Z = @0.0|-0.0@
  @njit
  def f(): return np.copysign(1.0, Z)
  run = f
global-bool-or-int: |
  G = @True|1@
  @njit
  def f(): return G
  run = f
global-numpy-scalar: |
  G = np.@float32|float64@(0.1)
  @njit
  def f(): return G * 3
  run = f
global-string: |
  G = "@ab|abc@"
  @njit
  def f(): return len(G)
  run = f
global-nested-tuple: |
  G = (1, (2.0, @3|4@))
  @njit
  def f(): return G[1][1]
  run = f
global-array: |
  G = np.zeros(5000); G[2500] = @1|2@
  @njit
  def f(i): return G[i]
  run = lambda: f(2500)
global-array-order: |
  G = np.arange(6).reshape((2, 3), order="@C|F@")
  @njit
  def f(): return G[0, 1]
  run = f
global-record: |
  G = np.array([(1, 2.0)], dtype=[("@a|b@", "i8"), ("@b|a@", "f8")])
  @njit
  def f(): return G[0].a
  run = f
global-dtype: |
  G = np.dtype("@int8|int16@")
  @njit
  def f(): return np.zeros(1, G).itemsize
  run = f
global-numba-type: |
  G = numba.@int8|int16@
  @njit
  def f(x): return G(x)
  run = lambda: f(200)
global-function: |
  G = np.@sin|cos@
  @njit
  def f(x): return G(x)
  run = lambda: f(0.0)
large-array: |
  G = np.full(200_000, @1|2@)
  @njit
  def f(i): return G[i]
  run = lambda: f(7)
shadowed-builtin: |
  @abs|other@ = njit(lambda x: 42)
  @njit
  def f(x): return abs(x)
  run = lambda: f(-1)
module-attribute: |
  import types
  config = types.ModuleType("config"); config.inner = types.ModuleType("inner"); config.inner.K = @1|2@
  @njit
  def f(): return config.inner.K
  run = f
module-in-a-variable: |
  import types
  config = types.ModuleType("config"); config.K = @1|2@
  @njit
  def f():
      m = config
      return m.K
  run = f
enum-value: |
  import enum
  class Mode(enum.IntEnum):
      FAST = @1|2@
  @njit
  def f(): return Mode.FAST.value, Mode.FAST
  run = lambda: (f()[0], f()[1] is Mode.FAST)
named-tuple-fields: |
  import collections
  P = collections.namedtuple("P", "@x y|y x@")
  @njit
  def f(): return P(1, 2)
  run = lambda: (f().x, type(f()) is P)
named-tuple-argument: |
  import collections
  def make(): return collections.namedtuple("Q", "@x y|y x@")
  @njit
  def f(p): return p.x
  run = lambda Q=make(): f(Q(1, 2))
closure-cell: |
  def make(k): return njit(lambda x: x * k)
  run = lambda: make(@2|3@)(5)
default: |
  @njit
  def g(x, k=@2|3@): return x * k
  @njit
  def f(x): return g(x)
  run = lambda: (f(5), g(5))
nested-function: |
  K = @2|3@
  @njit
  def f(x):
      def inner(y): return y * K
      return inner(x)
  run = lambda: f(5)
comprehension: |
  K = @2|3@
  @njit
  def f(n): return [i * K for i in range(n)]
  run = lambda: f(3)
callee-of-callee: |
  K = @2|3@
  c = njit(lambda x: x * K)
  b = njit(lambda x: c(x) + 1)
  a = njit(lambda x: b(x) + 1)
  run = lambda: a(5)
inlined-callee: |
  g = njit(inline="always")(lambda x: x * @2|3@)
  f = njit(lambda x: g(x))
  run = lambda: f(5)
callee-options: |
  g = njit(error_model="@python|numpy@")(lambda x: 1.0 / x)
  f = njit(lambda x: g(x))
  run = lambda: f(0.0)
inherited-error-model: |
  g = njit(lambda x: 1.0 / x)
  f = njit(error_model="@python|numpy@")(lambda x: g(x))
  run = lambda: (f(0.0), g(0.0))
callee-signature: |
  g = njit("@int64|float64@(float64)")(lambda x: x)
  f = njit(lambda x: g(x))
  run = lambda: f(2.5)
callee-in-a-tuple: |
  G = (njit(lambda x: x + @1|2@),)
  f = njit(lambda x: G[0](x))
  run = lambda: f(5)
argument-function: |
  g = njit(lambda x: x + @1|2@)
  f = njit(lambda h, x: h(x))
  run = lambda: f(g, 5)
returned-function: |
  g = njit(lambda x: x + @1|2@)
  f = njit(lambda: g)
  run = lambda: (f() is g, f()(1))
first-class-function: |
  g = numba.cfunc("int64(int64)")(lambda x: x + @1|2@)
  h = numba.cfunc("int64(int64)")(lambda x: x * 2)
  f = njit(lambda gs, x: gs[0](gs[1](x)))
  run = lambda: f((g, h), 5)
global-cfunc: |
  g = numba.cfunc("int64(int64)")(lambda x: x + @1|2@)
  f = njit(lambda x: g(x))
  run = lambda: f(5)
locals-option: |
  @njit(locals={"y": numba.@int8|int16@})
  def f(x):
      y = x
      if x > 0: y = x + 1
      return y
  run = lambda: f(200)
parallel-options: |
  @njit(parallel={"prange": @True|False@})
  def f(n):
      highest = 0
      for i in prange(n): highest += 1
      return highest
  run = lambda: (f(10), "numba_parfor_gufunc" in f.inspect_llvm(f.signatures[0]))
boundscheck: |
  f = njit(boundscheck=@True|False@)(lambda a, i: a[i])
  run = lambda: f(np.arange(4)[:2], 3)
mutual-recursion: |
  @njit
  def even(n): return @1|2@ if n == 0 else odd(n - 1)
  @njit
  def odd(n): return 0 if n == 0 else even(n - 1)
  run = lambda: (even(4), odd(3))
generator: |
  @njit
  def g(n):
      for i in range(n): yield i * @2|3@
  @njit
  def f(n):
      total = 0
      for v in g(n): total += v
      return total
  run = lambda: (list(g(3)), f(3))
parallel-callee: |
  @njit(parallel=True)
  def g(n):
      total = 0
      for i in prange(n): total += i * @2|3@
      return total
  f = njit(lambda n: g(n) + 1)
  run = lambda: f(10)
exception-class: |
  class Oops(@ValueError|KeyError@): pass
  @njit
  def f(x): raise Oops("bad", x)
  def run():
      try: f(1)
      except Oops as error: return isinstance(error, KeyError), error.args
literal: |
  f = njit(lambda n: numba.literally(n) * @2|3@)
  run = lambda: (f(4), f(5))
no-source-file: |
  space = {"K": @2|3@}
  exec("def f(x): return x * K", space)
  run = lambda: njit(space["f"])(5)
global-set-before-the-call: |
  K = 0
  f = njit(lambda: K)
  def run():
      global K
      K = @1|2@
      return f()
callee-compiled-before-a-change: |
  K = @1|2@
  g = njit(lambda x: K + x)
  f = njit(lambda x: g(x) + K)
  def run():
      global K
      first = g(0)
      K = 10
      return first, f(0)
recompile: |
  K = 1
  f = njit(lambda: K)
  def run():
      global K
      first = f()
      K = @2|3@
      f.recompile()
      return first, f()
register-jitable: |
  K = @2|3@
  g = numba.extending.register_jitable(lambda x: x * K)
  f = njit(lambda x: g(x))
  run = lambda: f(5)
overload-reads-a-dict: |
  TABLE = {"k": @2|3@}
  def g(x): pass
  def pick(): return TABLE["k"]
  @numba.extending.overload(g)
  def _(x):
      k = pick()
      return lambda x: x * k
  f = njit(lambda x: g(x))
  run = lambda: f(5)
overload-reads-an-object: |
  class Settings:
      k = @2|3@
      def get(self): return self.k
  SETTINGS = Settings()
  def g(x): pass
  @numba.extending.overload(g)
  def _(x):
      k = SETTINGS.get()
      return lambda x: x * k
  f = njit(lambda x: g(x))
  run = lambda: f(5)
overload-reads-the-environment: |
  import os
  os.environ["WAYS_IN_K"] = "@2|3@"
  def g(x): pass
  @numba.extending.overload(g)
  def _(x):
      k = int(os.environ["WAYS_IN_K"])
      return lambda x: x * k
  f = njit(lambda x: g(x))
  run = lambda: f(5)
overload-of-a-library-function: |
  import math
  @numba.extending.overload(math.perm)
  def _(n): return lambda n: n + @2|3@
  f = njit(lambda n: math.perm(n))
  run = lambda: f(5)
overload-attribute: |
  @numba.extending.overload_attribute(numba.types.Array, "ways_in")
  def _(a): return lambda a: a.size + @2|3@
  f = njit(lambda a: a.ways_in)
  run = lambda: f(np.zeros(2))
intrinsic: |
  K = @2|3@
  @numba.extending.intrinsic
  def g(context, x):
      return x(x), lambda context, builder, signature, args: builder.add(args[0], args[0].type(K))
  f = njit(lambda x: g(x))
  run = lambda: f(5)
lower-builtin: |
  def g(x): pass
  @numba.extending.type_callable(g)
  def _(context): return lambda x: x
  @numba.extending.lower_builtin(g, numba.types.Integer)
  def _(context, builder, signature, args): return builder.mul(args[0], args[0].type(@2|3@))
  f = njit(lambda x: g(x))
  run = lambda: f(5)
user-type: |
  from numba import extending as e
  class Metres:
      def __init__(self, v): self.v = v
  class MetresType(numba.types.Type):
      def __init__(self): super().__init__("Metres")
  e.typeof_impl.register(Metres)(lambda value, context: MetresType())
  @e.register_model(MetresType)
  class Model(e.models.StructModel):
      def __init__(self, manager, t): super().__init__(manager, t, [("v", numba.float64)])
  e.make_attribute_wrapper(MetresType, "v", "v")
  @e.unbox(MetresType)
  def _(t, value, c):
      struct = numba.core.cgutils.create_struct_proxy(t)(c.context, c.builder)
      v = c.pyapi.float_as_double(c.pyapi.object_getattr_string(value, "v"))
      struct.v = c.builder.fmul(v, v.type(@2|3@))
      return e.NativeValue(struct._getvalue())
  f = njit(lambda m: m.v)
  run = lambda: f(Metres(5.0))
jitclass-method: |
  @numba.experimental.jitclass([("n", numba.int64)])
  class C:
      def __init__(self, n): self.n = n
      def more(self): return self.n + @2|3@
      @property
      def twice(self): return 2 * self.more()
  f = njit(lambda n: C(n))
  run = lambda: (f(1).more(), C(2).twice, isinstance(f(1), C))
jitclass-field: |
  @numba.experimental.jitclass([("n", numba.@int8|int16@)])
  class C:
      def __init__(self, n): self.n = n
  f = njit(lambda c: c.n)
  run = lambda: f(C(200))
typed-container-iterators: |
  def run():
      table = numba.typed.Dict()
      table[1] = @2|3@
      return list(table), list(table.items()), njit(lambda d: [v for v in d.values()])(table)
structref-method: |
  from numba.experimental import structref
  @structref.register
  class BoxType(numba.types.StructRef): pass
  class Box(structref.StructRefProxy): pass
  structref.define_proxy(Box, BoxType, ["n"])
  @numba.extending.overload_method(BoxType, "more")
  def _(self): return lambda self: self.n + @2|3@
  f = njit(lambda box: (box.more(), box))
  run = lambda: (f(Box(1))[0], type(f(Box(1))[1]) is Box)
vectorize: |
  K = @2|3@
  g = numba.vectorize(lambda x: x * K)
  f = njit(lambda a: g(a))
  run = lambda: (g(np.arange(2)).tolist(), f(np.arange(2.0)).tolist())
guvectorize: |
  h = njit(lambda x: x * @2|3@)
  @numba.guvectorize("(n)->(n)")
  def g(a, out): out[0] = h(a[0])
  run = lambda: g(np.ones(1), np.empty(1)).tolist()
stencil: |
  K = @2|3@
  g = numba.stencil(lambda a: a[-1] * K)
  run = lambda: g(np.arange(3)).tolist()
object-mode-block: |
  def host(x): return x * @2|3@
  @njit
  def f(x):
      with numba.objmode(y="int64"): y = host(x)
      return y
  run = lambda: f(5)
ctypes-function: |
  import ctypes, ctypes.util
  g = ctypes.CDLL(ctypes.util.find_library("m")).@floor|ceil@
  g.argtypes, g.restype = [ctypes.c_double], ctypes.c_double
  f = njit(lambda x: g(x))
  run = lambda: f(2.5)
custom-pipeline: |
  from numba.core import compiler, compiler_machinery as m, ir, untyped_passes
  @m.register_pass(mutates_CFG=False, analysis_only=False)
  class Bump(m.FunctionPass):
      _name = "bump"
      def __init__(self): super().__init__()
      def run_pass(self, state):
          for block in state.func_ir.blocks.values():
              for assign in block.find_insts(ir.Assign):
                  if isinstance(assign.value, ir.Const) and assign.value.value == 100: assign.value.value = @2|3@
          return True
  class Pipeline(compiler.CompilerBase):
      def define_pipelines(self):
          manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
          manager.add_pass_after(Bump, untyped_passes.IRProcessing)
          manager.finalize()
          return [manager]
  f = njit(pipeline_class=Pipeline)(lambda x: x + 100)
  run = lambda: f(5)
inner-function-as-argument: |
  K = @2|3@
  h = njit(lambda function, x: function(x))
  g = njit(lambda function, x: h(function, x) + 1)
  f = njit(lambda x: g(lambda y: y * K, x))
  run = lambda: f(5)
inner-function-as-value!: |
  g = njit("int64(FunctionType(int64(int64)), int64)")(lambda function, x: function(x))
  f = njit(lambda x: g(lambda y: y * @2|3@, x))
  run = lambda: f(5)
overload-reads-an-attribute-of-a-jitted-function: |
  h = njit(lambda x: x)
  h.order = @2|3@
  def g(x): pass
  @numba.extending.overload(g)
  def _(x):
      k = h.order
      return lambda x: h(x) * k
  f = njit(lambda x: g(x))
  run = lambda: f(5)
overload-runs-the-python-of-a-jitted-function: |
  TABLE = np.full(200_000, @2|3@)
  h = njit(lambda: TABLE[0])
  def g(x): pass
  @numba.extending.overload(g)
  def _(x):
      k = h.py_func()
      return lambda x: x * k
  f = njit(lambda x: g(x))
  run = lambda: f(5)
intrinsic-takes-an-address!: |
  TABLES = [np.full(3, @2|3@)]
  @numba.extending.intrinsic
  def g(context):
      address = TABLES[0].ctypes.data + 8
      def generate(context, builder, signature, args):
          word = context.get_value_type(numba.int64)
          return builder.load(builder.inttoptr(word(address), word.as_pointer()))
      return numba.int64(), generate
  run = njit(lambda: g())
overload-draws-a-number: |
  np.random.seed(@2|3@)
  def g(): pass
  @numba.extending.overload(g)
  def _():
      k = np.random.rand()
      return lambda: k
  run = njit(lambda: g())
overload-compiles-a-draw: |
  def g(): pass
  @numba.extending.overload(g)
  def _():
      def draw():
          np.random.seed(@2|3@)
          return np.random.rand()
      return draw
  run = njit(lambda: g())
overload-reads-the-class-of-an-argument: |
  import enum
  class Planet(enum.Enum):
      EARTH = 1
  Planet.EARTH.mass = @2|3@
  def g(planet): pass
  @numba.extending.overload(g)
  def _(planet):
      k = planet.instance_class.EARTH.mass
      return lambda planet: k
  f = njit(lambda planet: g(planet))
  run = lambda: f(Planet.EARTH)
overload-reads-a-function-argument: |
  h = njit(lambda: 1)
  h.order = @2|3@
  def g(function): pass
  @numba.extending.overload(g)
  def _(function):
      k = function.dispatcher.order
      return lambda function: k
  f = njit(lambda function: g(function))
  run = lambda: f(h)
overload-reads-an-attribute-of-a-jitclass: |
  @numba.experimental.jitclass([])
  class C:
      def __init__(self): pass
  C.order = @2|3@
  def g(): pass
  @numba.extending.overload(g)
  def _():
      k = C.order
      return lambda: k
  run = njit(lambda: g())
overload-reads-annotations: |
  import dataclasses
  @dataclasses.dataclass
  class Row:
      size: @int|float@
  def g(): pass
  @numba.extending.overload(g)
  def _():
      k = dataclasses.fields(Row)[0].type(1)
      return lambda: k
  run = njit(lambda: g())
overload-reads-subclasses: |
  class Rule: pass
  class Double(Rule): k = @2|3@
  def g(): pass
  @numba.extending.overload(g)
  def _():
      k = Rule.__subclasses__()[0].k
      return lambda: k
  run = njit(lambda: g())
overload-reads-dtype-metadata: |
  D = np.dtype("i4", metadata={"k": @2|3@})
  def g(): pass
  @numba.extending.overload(g)
  def _():
      k = D.metadata["k"]
      return lambda: k
  run = njit(lambda: g())
