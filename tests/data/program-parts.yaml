# The parts from which tests/programs.py puts programs together.
# In each text, $n is the number of the function that it belongs to, $id is a name that no other program uses, and $k is
# the value. `setup` is at the top of the module, `before` is a statement that precedes the expression `read`, and
# `write` gives the value $k later on. `drop` names the global that keeps alive what the code holds by its address.
# With `read once`, Numba keeps the first value that it read, so code that is compiled after a write cannot be stored.

# How compiled code reads a value itself.
direct:
  constant: {read: $k}
  global: {setup: K$n = $k, read: K$n, write: K$n = $k}
  tuple: {setup: "K$n = (0, (1, $k))", read: "K$n[1][1]", write: "K$n = (0, (1, $k))"}
  array: {setup: "K$n = np.array([0, $k])", read: "K$n[1]", write: "K$n[1] = $k"}
  large table: {setup: "K$n = np.full(200_000, float($k))", read: "K$n[1000]", write: "K$n[1000] = $k", drop: K$n}
  strided table in a tuple: {setup: "K$n = (np.full(400_000, float($k))[::2],)", read: "K$n[0][1000]", drop: K$n}
  table of an inlined callee:
    setup: |
      K$n = np.full(200_000, float($k))
      g$n = njit(inline="always")(lambda: K$n[1000])
    read: g$n()
    drop: K$n
  callback: {setup: "K$n = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: $k)", read: K$n(), drop: K$n}
  C callback: {setup: "K$n = numba.cfunc('float64()')(lambda: $k)", read: K$n(), drop: K$n}
  callee: {setup: "K$n = njit(lambda: $k)", read: K$n(), drop: K$n}
  named tuple:
    setup: K$n = collections.namedtuple("P", "a b")(0, $k)
    read: K$n.b
    write: K$n = K$n._replace(b=$k)
  enum: {setup: "E$n = enum.Enum('E', {'K': $k})", read: E$n.K.value}
  attribute: {setup: &module "m$n = ModuleType('m'); m$n.K = $k", read: m$n.K, write: m$n.K = $k}
  # Plain Numba fails an assertion if what `getattr` has read gets another type.
  attribute by a literal name:
    setup: *module
    read: getattr(m$n, 'K')
    write: m$n.K = type(m$n.K)($k)
    read once: true
  attribute by a global name:
    setup: m$n = ModuleType("m"); m$n.Q = $k; NAME$n = chr(81)
    read: getattr(m$n, NAME$n)
    write: m$n.Q = type(m$n.Q)($k)
    read once: true
  attribute of a module in a variable: {setup: *module, before: v = m$n, read: v.K, write: m$n.K = $k}
  attribute of a module that is passed on: {setup: *module, read: "(lambda m: m.K)(m$n)", write: m$n.K = $k}
  attribute from a module's hook:
    setup: |
      T$n = {"K": $k}; m$n = ModuleType("m")
      def hook$n(name):
          if name not in T$n: raise AttributeError(name)
          return T$n[name]
      m$n.__getattr__ = hook$n
    read: m$n.K
    write: T$n["K"] = $k
  property of a module:
    setup: |
      T$n = [$k]
      class M$n(ModuleType): K = property(lambda self: T$n[0])
      m$n = M$n("m")
    read: m$n.K
    write: T$n[0] = $k
  attribute added to NumPy: {setup: np.$id = $k, read: np.$id, write: np.$id = $k}
  attribute added to math by name:
    setup: math.$id = $k; NAME$n = "$id"
    read: getattr(math, NAME$n)
  added built-in: {setup: builtins.$id = $k, read: $id, write: builtins.$id = $k}
  jitable function:
    setup: |
      K$n = $k
      g$n = register_jitable(lambda: K$n)
    read: g$n()
    write: K$n = $k
  jitable function that reads by name:
    setup: |
      m$n = ModuleType("m"); m$n.Q = $k; NAME$n = chr(81)
      g$n = register_jitable(inline="always")(lambda: getattr(m$n, NAME$n))
    read: g$n()

# Where extension code finds a value, which is a small integer. With `opaque`, no proof can cover it.
state:
  global: {setup: S$n = $k, read: S$n, write: S$n = $k}
  dict: {setup: "S$n = {'a': {'k': $k}}", read: "S$n['a'].get('k')", write: "S$n['a']['k'] = $k"}
  set: {setup: "S$n = {$k}", read: max(S$n), write: S$n.add($k)}
  deque: {setup: "S$n = collections.deque([$k])", read: "S$n[-1]", write: S$n.append($k)}
  order of a dict: {setup: "S$n = dict.fromkeys([$k, 2, 3, 5, 7])", read: next(iter(S$n))}
  default of a dict: {setup: "S$n = collections.defaultdict(lambda: $k)", read: S$n.default_factory()}
  view of a dict: {setup: "T$n = {1: $k}; S$n = types.MappingProxyType(T$n)", read: "S$n[1]", write: "T$n[1] = $k"}
  bytes: {setup: "S$n = bytearray([$k])", read: "S$n[0]", write: "S$n[0] = $k"}
  array: {setup: "S$n = np.full(4, $k)[::2]", read: "int(S$n[1])", write: "S$n[1] = $k"}
  C value: {setup: S$n = ctypes.c_int($k), read: S$n.value, write: S$n.value = $k, opaque: true}
  instance: {setup: &instance "S$n = types.SimpleNamespace(q=$k)", read: S$n.q, write: S$n.q = $k}
  instance by name: {setup: *instance, read: "getattr(S$n, chr(113))", write: S$n.q = $k}
  instance by getter: {setup: *instance, read: "operator.attrgetter(chr(113))(S$n)", write: S$n.q = $k}
  instance by format: {setup: *instance, read: "int('{0.q}'.format(S$n))", write: S$n.q = $k}
  class: {setup: &class "class S$n: pass\nS$n.q = $k", read: S$n().q, write: S$n.q = $k}
  class by name: {setup: *class, read: "getattr(S$n, chr(113))", write: S$n.q = $k}
  base class: {setup: "class B$n: q = $k\nclass S$n(B$n): pass", read: S$n.q, write: B$n.q = $k}
  metaclass: {setup: "class B$n(type): q = $k\nclass S$n(metaclass=B$n): pass", read: S$n.q, write: B$n.q = $k}
  slots:
    setup: "class B$n: __slots__ = 'q'\nS$n = B$n(); S$n.q = $k"
    read: S$n.q
    write: S$n.q = $k
  property:
    setup: "T$n = [$k]\nclass B$n: q = property(lambda self: T$n[0])\nS$n = B$n()"
    read: S$n.q
    write: T$n[0] = $k
  cached property:
    setup: "class B$n: q = functools.cached_property(lambda self: 1)\nS$n = B$n(); S$n.q = $k"
    read: S$n.q
    write: S$n.q = $k
    opaque: true
  attribute hook:
    setup: |
      T$n = {"q": $k}
      class B$n:
          def __getattr__(self, name):
              if name not in T$n: raise AttributeError(name)
              return T$n[name]
      S$n = B$n()
    read: S$n.q
    write: T$n["q"] = $k
  weak reference:
    setup: "class B$n: pass\nT$n = B$n(); T$n.q = $k; S$n = weakref.ref(T$n)"
    read: S$n().q
    write: T$n.q = $k
    opaque: true
  module: {setup: &settings "S$n = ModuleType('s'); S$n.q = $k", read: S$n.q, write: S$n.q = $k}
  module by name: {setup: *settings, read: "getattr(S$n, chr(113))", write: S$n.q = $k}
  module by its dict: {setup: *settings, read: "vars(S$n)[chr(113)]", write: S$n.q = $k}
  module that is looked up:
    setup: &imported S$n = sys.modules["$id"] = ModuleType("$id"); S$n.q = $k
    read: sys.modules["$id"].q
    write: S$n.q = $k
    opaque: true
  module that is imported by name: {setup: *imported, read: "importlib.import_module('$id').q", opaque: true}
  module that is imported in a function:
    setup: |
      S$n = sys.modules["$id"] = ModuleType("$id"); S$n.q = $k
      def get$n():
          from $id import q
          return q
    read: get$n()
    write: S$n.q = $k
  global by name: {setup: S$n = $k, read: "globals()[chr(83) + str($n)]", write: S$n = $k, opaque: true}
  global by eval: {setup: S$n = $k, read: "eval(chr(83) + str($n))", write: S$n = $k, opaque: true}
  cell:
    setup: "get$n = (lambda k: lambda: k)($k)"
    read: get$n()
    write: get$n.__closure__[0].cell_contents = $k
  default: {setup: "def get$n(k=1): return k\nget$n.__defaults__ = ($k,)", read: get$n()}
  keyword default: {setup: "def get$n(*, k=$k): return k", read: get$n(), write: "get$n.__kwdefaults__['k'] = $k"}
  attribute of a function: {setup: "def S$n(): pass\nS$n.q = $k", read: S$n.q, write: S$n.q = $k}
  docstring: {setup: "def S$n(): pass\nS$n.__doc__ = '$k'", read: int(S$n.__doc__)}
  partial: {setup: "get$n = functools.partial(max, 0, $k)", read: get$n()}
  bound method: {setup: "T$n = {1: $k}; get$n = T$n.get", read: get$n(1), write: "T$n[1] = $k"}
  decorated function:
    setup: "get$n = (lambda k: functools.wraps(abs)(lambda: k))($k)"
    read: get$n()
  dispatch table:
    setup: "get$n = functools.singledispatch(lambda x: 0); get$n.register(int, lambda x: $k)"
    read: get$n(1)
    opaque: true
  cached object:
    setup: "get$n = functools.cache(lambda: types.SimpleNamespace(q=1)); get$n().q = $k"
    read: get$n().q
    write: get$n().q = $k
  cached number:
    setup: "T$n = $k; get$n = functools.cache(lambda: T$n); get$n(); T$n = 1"
    read: get$n()
  context variable:
    setup: S$n = contextvars.ContextVar("s"); S$n.set($k)
    read: S$n.get()
    write: S$n.set($k)
    opaque: true
  thread's own: {setup: S$n = threading.local(); S$n.q = $k, read: S$n.q, write: S$n.q = $k, opaque: true}
  variable: {setup: &variable "os.environ['$id'.upper()] = '$k'", read: "int(os.getenv('$id'.upper()))", write: *variable, opaque: true}
  file:
    setup: &file pathlib.Path("$id.txt").write_text("$k")
    read: int(pathlib.Path("$id.txt").read_text())
    write: *file
    opaque: true
  size of a file: {setup: "pathlib.Path('$id.txt').write_text('x' * $k)", read: "os.path.getsize('$id.txt')", opaque: true}
  logger:
    setup: S$n = logging.getLogger("$id"); S$n.setLevel($k)
    read: S$n.getEffectiveLevel()
    write: S$n.setLevel($k)
    opaque: true
  level of a logger: {setup: "logging.getLogger('$id').setLevel($k)", read: "logging.getLogger('$id').level", opaque: true}
  decimal context: {setup: decimal.getcontext().prec = $k, read: len(str(decimal.Decimal(1) / 3)), opaque: true}
  NumPy's print options: {setup: np.set_printoptions(precision=$k), read: "len(str(np.array([1 / 3])))", opaque: true}
  Python's limit on digits: {setup: sys.set_int_max_str_digits(5000 + $k), read: sys.get_int_max_str_digits(), opaque: true}
  attribute added to the standard library: {setup: math.$id = $k, read: math.$id, write: math.$id = $k}
  seeded generator: {setup: S$n = $k, read: random.Random(S$n).randrange(1000), opaque: true}

# Extension code that gets a value with $read. With `proved`, a load cannot run it again.
extensions:
  overload:
    setup: |
      def e$n(x): pass
      @overload(e$n)
      def _(x):
          k = $read
          return lambda x: k
    read: e$n(x)
  inlined overload:
    setup: |
      def e$n(x): pass
      @overload(e$n, inline="always")
      def _(x):
          k = $read
          return lambda x: k
    read: e$n(x)
  overload that writes its source:
    setup: |
      def e$n(x): pass
      overload(e$n, inline="always")(lambda x: eval("lambda x: " + str($read)))
    read: e$n(x)
  overloads that may decline:
    setup: |
      def e$n(x): pass
      overload(e$n)(lambda x: (lambda x: 11) if $read in (2, 5) else None)
      overload(e$n)(lambda x: (lambda x: 13) if $read not in (2, 5) else None)
    read: e$n(x)
  overloaded method:
    setup: |
      @overload_method(nt.Number, "$id")
      def _(x):
          k = $read
          return lambda x: k
    read: x.$id()
  overloaded attribute:
    setup: |
      @overload_attribute(nt.Number, "$id")
      def _(x):
          k = $read
          return lambda x: k
    read: x.$id
  rule for inlining:
    setup: |
      def e$n(x): pass
      overload(e$n, inline=lambda *_: $read in (2, 5), jit_options={"error_model": "numpy"})(lambda x: lambda x: 1 / x)
    read: e$n(x)
    proved: true
  typing of an intrinsic:
    setup: |
      @intrinsic
      def e$n(typing):
          k = $read
          return nt.int64(), lambda context, builder, signature, args: context.get_constant(nt.int64, k)
    read: e$n()
  code of an intrinsic:
    setup: |
      @intrinsic
      def e$n(typing):
          return nt.int64(), lambda context, builder, signature, args: context.get_constant(nt.int64, $read)
    read: e$n()
  intrinsic behind an overload:
    setup: |
      def emit$n(context, builder, signature, args): return context.get_constant(nt.int64, $read)
      i$n = intrinsic(lambda typing: (nt.int64(), emit$n))
      def e$n(): pass
      overload(e$n)(lambda: lambda: i$n())
    read: e$n()
  intrinsic that compiles a function:
    setup: |
      def emit$n(context, builder, signature, args):
          k = $read
          return context.compile_internal(builder, lambda: k, signature, args)
      e$n = intrinsic(lambda typing: (nt.int64(), emit$n))
    read: e$n()
  lowering:
    setup: |
      def e$n(): pass
      type_callable(e$n)(lambda typing: lambda: nt.int64)
      lower_builtin(e$n)(lambda context, builder, signature, args: context.get_constant(nt.int64, $read))
    read: e$n()
  typer:
    setup: |
      def e$n(): pass
      type_callable(e$n)(lambda typing: lambda: nt.float32 if $read in (2, 5) else nt.float64)
      lower_builtin(e$n)(lambda context, builder, signature, args: context.get_constant(signature.return_type, 0.1))
    read: e$n()
  constant of a new type:
    setup: |
      $type
      lower_constant(Type$n)(lambda context, builder, t, value: context.get_constant(nt.int64, $read))
      lower_cast(Type$n, nt.int64)(lambda context, builder, source, target, value: value)
      e$n = intrinsic(lambda typing, t: (nt.int64(t), lambda context, builder, signature, args: args[0]))
    read: e$n(thing$n)
  cast from a new type:
    setup: |
      $type
      lower_constant(Type$n)(lambda context, builder, t, value: context.get_constant(nt.int64, 1))
      lower_cast(Type$n, nt.int64)(lambda context, builder, source, target, value: value.type($read))
      e$n = intrinsic(lambda typing, t: (nt.int64(t), lambda c, builder, s, args: c.cast(builder, args[0], t, nt.int64)))
    read: e$n(thing$n)
  attribute of a new type:
    setup: |
      $type
      lower_constant(Type$n)(lambda context, builder, t, value: context.get_constant(nt.int64, 1))
      @infer_getattr
      class Attributes$n(numba.core.typing.templates.AttributeTemplate):
          key = Type$n
          def resolve_depth(self, t): return nt.int64
      lower_getattr(Type$n, "depth")(lambda context, builder, t, value: value.type($read))
    read: thing$n.depth

# What $type stands for above.
type: |
  class Thing$n: pass
  class Type$n(nt.Type): pass
  thing$n, type$n = Thing$n(), Type$n("$id")
  typeof_impl.register(Thing$n)(lambda value, context: type$n)
  @register_model(Type$n)
  class Model$n(models.PrimitiveModel):
      def __init__(self, manager, t): super().__init__(manager, t, llvmlite.ir.IntType(64))

# How the Python function `p$n` becomes the jitted `f$n`. `other$n` is a function with other code.
wrappers:
  none: f$n = njit($options)(p$n)
  explicit signature: f$n = njit("float64(float64)", $options)(p$n)
  wraps a function: f$n = njit($options)(functools.wraps(other$n)(p$n))
  wraps a jitted function: f$n = njit($options)(functools.wraps(njit(other$n))(p$n))
  is wrapped: |
    f$n = njit($options)(p$n)
    njit(functools.wraps(f$n)(other$n))
  calls what it wraps: |
    inner$n = njit($options)(p$n)
    f$n = njit(functools.wraps(p$n)(lambda x: -inner$n(x)))
  takes the attributes of another: f$n = functools.update_wrapper(njit($options)(p$n), other$n)
  takes the function of another: f$n = njit($options)(njit(error_model="numpy")(p$n).py_func)
  takes the code of another: |
    other$n.__code__ = p$n.__code__
    f$n = njit($options)(other$n)
  copy with other globals: f$n = njit($options)(types.FunctionType(p$n.__code__, dict(globals(), __name__="copy")))
  closure: |
    inner$n = register_jitable(p$n)
    f$n = (lambda g: njit($options)(lambda x: g(x)))(inner$n)
  Numba's own cache: f$n = njit(cache=True, $options)(p$n)
