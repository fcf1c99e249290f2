# The forms that extension code takes in practice: types, boxers, and intrinsics that ask Numba for code.
interval-from-the-docs-cycle:
  files:
    main.py: |
      import os
      from numba import types
      from numba.core import cgutils
      from numba.extending import (overload_attribute, register_model, models, lower_builtin, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, NativeValue)
      K = int(os.environ.get("K", 1))
      from numba.core.typing.asnumbatype import as_numba_type
      from contextlib import ExitStack
      class Interval:
          def __init__(self, lo, hi): self.lo, self.hi = lo, hi
          def __repr__(self): return "Interval(%f, %f)" % (self.lo, self.hi)
      class IntervalType(types.Type):
          def __init__(self): super().__init__(name="Interval")
      interval_type = IntervalType()
      @typeof_impl.register(Interval)
      def _(val, c): return interval_type
      as_numba_type.register(Interval, interval_type)
      @type_callable(Interval)
      def type_interval(context):
          def typer(lo, hi):
              if isinstance(lo, types.Float) and isinstance(hi, types.Float): return interval_type
          return typer
      @register_model(IntervalType)
      class IntervalModel(models.StructModel):
          def __init__(self, dmm, fe_type):
              models.StructModel.__init__(self, dmm, fe_type, [("lo", types.float64), ("hi", types.float64)])
      make_attribute_wrapper(IntervalType, "lo", "lo")
      make_attribute_wrapper(IntervalType, "hi", "hi")
      @overload_attribute(IntervalType, "width")
      def get_width(i): return lambda i: i.hi - i.lo
      @lower_builtin(Interval, types.Float, types.Float)
      def impl_interval(context, builder, sig, args):
          i = cgutils.create_struct_proxy(sig.return_type)(context, builder)
          i.lo, i.hi = args
          return i._getvalue()
      @unbox(IntervalType)
      def unbox_interval(typ, obj, c):
          err = cgutils.alloca_once_value(c.builder, cgutils.false_bit)
          i = cgutils.create_struct_proxy(typ)(c.context, c.builder)
          with ExitStack() as stack:
              for name in "lo", "hi":
                  o = c.pyapi.object_getattr_string(obj, name)
                  with cgutils.early_exit_if_null(c.builder, stack, o):
                      c.builder.store(cgutils.true_bit, err)
                  n = c.unbox(types.float64, o)
                  c.pyapi.decref(o)
                  with cgutils.early_exit_if(c.builder, stack, n.is_error):
                      c.builder.store(cgutils.true_bit, err)
                  setattr(i, name, n.value)
          return NativeValue(i._getvalue(), is_error=c.builder.load(err))
      @box(IntervalType)
      def box_interval(typ, val, c):
          ret = cgutils.alloca_once(c.builder, c.pyapi.pyobj)
          fail = c.pyapi.get_null_object()
          with ExitStack() as stack:
              i = cgutils.create_struct_proxy(typ)(c.context, c.builder, value=val)
              lo = c.box(types.float64, i.lo)
              with cgutils.early_exit_if_null(c.builder, stack, lo):
                  c.builder.store(fail, ret)
              hi = c.box(types.float64, i.hi)
              cls = c.pyapi.unserialize(c.pyapi.serialize_object(Interval))
              res = c.pyapi.call_function_objargs(cls, (lo, hi))
              for o in lo, hi, cls: c.pyapi.decref(o)
              c.builder.store(res, ret)
          return c.builder.load(ret)

      @njit
      def add(i, j): return Interval(i.lo + j.lo, i.hi + j.hi + i.width)
      r = add(Interval(1., 2.), Interval(3., 4.)); print(r, type(r) is Interval)
      try: add(Interval("a", 2.), r)
      except TypeError as e: print(e)
      del r.hi
      try: add(r, r)
      except AttributeError as e: print(e)
  steps:
  - {cycle: true, prints: "Interval(4.000000, 7.000000) True\nbad argument type for built-in operation\n'Interval' object has no attribute 'hi'"}
asm-simd-stack:
  files:
    main.py: |
      import os
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      import llvmlite.binding as ll; ll.initialize_native_asmparser()
      @intrinsic
      def addk(t, x):
          def gen(c, b, s, a):
              i = ir.IntType(64)
              return b.asm(ir.FunctionType(i, [i]), f"lea {K}($1), $0", "=r,r", a, False)
          return types.int64(types.int64), gen
      @intrinsic
      def stack(t, n, dt):
          def gen(c, b, s, a): return cgutils.alloca_once(b, c.get_data_type(dt.dtype), size=a[0])
          return types.CPointer(dt.dtype)(types.int64, dt), gen
      @intrinsic
      def sum4(t, arr):
          def gen(c, b, s, a):
              v = ir.VectorType(ir.DoubleType(), 4)
              x = b.load(b.bitcast(c.make_array(arr)(c, b, a[0]).data, v.as_pointer()), align=8)
              x.set_metadata("nontemporal", b.module.add_metadata([ir.IntType(32)(1)]))
              x = b.fadd(x, b.shuffle_vector(x, x, ir.Constant(ir.VectorType(ir.IntType(32), 4), [2, 3, 0, 1])))
              return b.fadd(b.extract_element(x, ir.IntType(32)(0)), b.extract_element(x, ir.IntType(32)(1)))
          return types.float64(arr), gen
      def body(x):
          a = numba.carray(stack(4, np.float64), 4)
          for i in range(4): a[i] = addk(x + i)
          return sum4(a)
      print(njit(body)(1), njit(debug=True)(body)(1), njit(fastmath=True)(body)(1))
  steps:
  - {prints: 14.0 14.0 14.0}
  - {warm: true, prints: 14.0 14.0 14.0}
  - {env: {K: '2'}, prints: 18.0 18.0 18.0}
atomic-under-parallel:
  files:
    main.py: |
      import os
      from numba import types
      from numba.core import cgutils
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      @intrinsic
      def atomic_add(t, arr, i, v):
          def gen(c, b, s, a):
              ary = c.make_array(arr)(c, b, a[0])
              p = cgutils.get_item_pointer(c, b, arr, ary, [c.cast(b, a[1], i, types.intp)], wraparound=True, boundscheck=True)
              return b.atomic_rmw("add", p, b.mul(a[2], a[2].type(K)), "monotonic")
          return arr.dtype(arr, i, arr.dtype), gen
      @njit(parallel=True)
      def hist(x, out):
          for i in prange(x.size): atomic_add(out, x[i], 1)
          atomic_add(out, 0, 100)
      o = np.zeros(3, np.int64); hist(np.arange(30) % 3, o); print(o)
  steps:
  - {prints: '[110  10  10]'}
  - {warm: true, prints: '[110  10  10]'}
  - {env: {K: '2'}, prints: '[220  20  20]'}
  - {cycle: true, prints: '[110  10  10]'}
helper-function-defined-once:
  files:
    main.py: |
      import os, sys
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      @intrinsic
      def mix(t, x):
          def gen(c, b, s, a):
              i = ir.IntType(64)
              fn = cgutils.get_or_insert_function(b.module, ir.FunctionType(i, [i]), "my_mix")
              if fn.is_declaration:
                  fn.linkage = "linkonce_odr"
                  bb = ir.IRBuilder(fn.append_basic_block()); bb.ret(bb.mul(fn.args[0], i(31 * K)))
              return b.call(fn, a)
          return types.int64(types.int64), gen
      @njit
      def f(x): return mix(x) + mix(3) + mix(mix(x))
      @njit
      def g(x): return mix(x) + f(x)
      print(f(2))
      if sys.argv[1:]: print(g(2))
  steps:
  - {prints: '2077'}
  - {warm: true, prints: '2077'}
  - {args: more, prints: "2077\n2139"}
  - {env: {K: '2'}, prints: '7998'}
  - {cycle: true, prints: '2077'}
intrinsic-adds-ir-module:
  files:
    main.py: |
      import os
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      @intrinsic
      def ext(t, x):
          def gen(c, b, s, a):
              i = ir.IntType(64); m = c.create_module("mine")
              fn = ir.Function(m, ir.FunctionType(i, [i]), "ext_mul"); bb = ir.IRBuilder(fn.append_basic_block())
              bb.ret(bb.mul(fn.args[0], i(K + 1)))
              c.active_code_library.add_ir_module(m)
              return b.call(cgutils.get_or_insert_function(b.module, fn.ftype, "ext_mul"), a)
          return types.int64(types.int64), gen
      @njit
      def f(x): return ext(x)
      print(f(3))
  steps:
  - {prints: '6'}
  - {warm: true, prints: '6'}
  - {env: {K: '2'}, prints: '9'}
intrinsic-links-llvm-module:
  files:
    main.py: |
      import os
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      import llvmlite.binding as ll
      SRC = "define i64 @ext_add(i64 %x) { %y = add i64 %x, " + str(K) + " ret i64 %y }"
      @intrinsic
      def ext(t, x):
          def gen(c, b, s, a):
              lib = c.codegen().create_library("ext"); lib.add_llvm_module(ll.parse_assembly(SRC))
              c.add_linking_libs([lib])
              i = ir.IntType(64)
              return b.call(cgutils.get_or_insert_function(b.module, ir.FunctionType(i, [i]), "ext_add"), a)
          return types.int64(types.int64), gen
      @njit
      def f(x): return ext(x)
      print(f(3))
  steps:
  - {prints: '4'}
  - {warm: true, prints: '4'}
  - {env: {K: '2'}, prints: '5'}
  - {cycle: true, prints: '4'}
intrinsic-falls-back-on-typing-error:
  files:
    main.py: |
      import os
      from numba import types
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      from numba.core.errors import TypingError
      @njit
      def helper(x): return len(x)
      @intrinsic
      def has_len(t, x):
          try: t.resolve_function_type(numba.typeof(helper), (x,), {}); ok = True
          except TypingError: ok = False
          return types.boolean(x), lambda c, b, s, a: c.get_constant(types.boolean, ok)
      @njit
      def f(x): return has_len(x), has_len((x, x))
      print(f(1))
  steps:
  - {prints: '(False, True)'}
  - {warm: true, prints: '(False, True)'}
intrinsic-in-ufuncs-and-cfunc:
  files:
    main.py: |
      import os
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      @intrinsic
      def pop(t, x): return x(x), lambda c, b, s, a: b.add(b.ctpop(a[0]), a[0].type(K))
      @numba.vectorize
      def v(x): return pop(x)
      @numba.guvectorize(["void(i8[:], i8[:])"], "(n)->()")
      def gu(a, o): o[0] = pop(a[0])
      @numba.cfunc("i8(i8)")
      def cf(x): return pop(x)
      @njit
      def f(a): return v(a), cf(7)
      a = np.arange(3, 6); print(v(a), gu(a), cf.ctypes(7), f(a))
  steps:
  - {prints: '[3 2 3] 3 4 (array([3, 2, 3]), 4)'}
  - {warm: true, prints: '[3 2 3] 3 4 (array([3, 2, 3]), 4)'}
  - {env: {K: '2'}, prints: '[4 3 4] 4 5 (array([4, 3, 4]), 5)'}
  - {cycle: true, prints: '[3 2 3] 3 4 (array([3, 2, 3]), 4)'}
intrinsic-raises-in-and-out-of-try:
  files:
    main.py: |
      import os, operator
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      class Neg(Exception): pass
      @intrinsic
      def check(t, x):
          def gen(c, b, s, a):
              with b.if_then(b.icmp_signed("<", a[0], a[0].type(0)), likely=False):
                  c.call_conv.return_user_exc(b, Neg, ("negative", K))
              return c.get_function(operator.floordiv, x(x, x))(b, [a[0].type(100), a[0]])
          return x(x), gen
      @njit
      def f(x, y):
          try: r = check(x)
          except Exception: r = -1
          try: r += check(x + 1)
          except Exception: r -= 5
          return r + check(y) + check(y + 1)
      for a in (1, 1), (-1, 1), (0, 1), (1, -1), (1, 0):
          try: print(f(*a))
          except (Neg, ZeroDivisionError) as e: print(repr(e))
  steps:
  - {prints: "300\n144\n249\nNeg('negative', 1)\nZeroDivisionError('integer division by zero')"}
  - {warm: true, prints: "300\n144\n249\nNeg('negative', 1)\nZeroDivisionError('integer division by zero')"}
  - {env: {K: '2'}, prints: "300\n144\n249\nNeg('negative', 2)\nZeroDivisionError('integer division by zero')"}
  - {cycle: true, prints: "300\n144\n249\nNeg('negative', 1)\nZeroDivisionError('integer division by zero')"}
intrinsic-factory-two-closures:
  files:
    main.py: |
      import os
      from numba.extending import (intrinsic, overload)
      K = int(os.environ.get("K", 1))
      def make(op):
          @intrinsic
          def rmw(t, x, y): return x(x, x), lambda c, b, s, a: getattr(b, op)(*a)
          return rmw
      add, sub = (make("add"), make("sub"))[::1 if K == 1 else -1]
      def mine(x): pass
      @overload(mine)
      def ov(x):
          @intrinsic
          def inner(t, x): return x(x), lambda c, b, s, a: b.mul(a[0], a[0].type(int(os.environ.get("K", 1)) + 1))
          return lambda x: inner(x)
      @njit
      def f(x): return add(x, 1), sub(x, 1), mine(x)
      print(f(5))
  steps:
  - {prints: '(6, 4, 10)'}
  - {warm: true, prints: '(6, 4, 10)'}
  - {env: {K: '2'}, prints: '(4, 6, 15)'}
  - {env: {K: '2'}, warm: true, prints: '(4, 6, 15)'}
  - {cycle: true, prints: '(6, 4, 10)'}
literals-keywords-varargs:
  files:
    main.py: |
      import os
      from llvmlite import ir
      from numba import types
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      from numba.core.errors import RequireLiteralValue
      @intrinsic(prefer_literal=True)
      def field(t, tup, name, shift=None):
          if not isinstance(name, types.StringLiteral): raise RequireLiteralValue("literal")
          n = ("abc" if K == 1 else "cba").index(name.literal_value)
          return tup[n](tup, name, shift or types.none), lambda c, b, s, a: b.extract_value(a[0], n)
      @intrinsic
      def count(t, *xs):
          return types.int64(types.StarArgTuple.from_types(xs)), lambda c, b, s, a: c.get_constant(types.int64, len(xs) * K)
      @intrinsic
      def rep(t, n):
          SentryLiteralArgs(["n"]).for_function(lambda n: 0).bind(n)
          ty = types.UniTuple(types.int64, n.literal_value)
          return ty(n), lambda c, b, s, a: c.make_tuple(b, ty, [ir.IntType(64)(K)] * ty.count)
      @njit
      def f(t): return field(t, "a", None), field(t, name="c", shift=1), count(1, 2.0, t)
      @njit
      def g(n): return rep(numba.literally(n))
      print(f((1, 2.5, 3)), g(2))
  steps:
  - {prints: '(1, 3, 3) (1, 1)'}
  - {warm: true, prints: '(1, 3, 3) (1, 1)'}
  - {env: {K: '2'}, prints: '(3, 1, 6) (2, 2)'}
  - {cycle: true, prints: '(1, 3, 3) (1, 1)'}
reload-of-an-extension-module:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      import importlib, ext
      @njit
      def f(x): return ext.addk(x)
      print(f(1))
      os.environ["K"] = str(K + 10); importlib.reload(ext)
      @njit
      def f(x): return ext.addk(x)
      print(f(1), njit(lambda x: ext.plain(x))(1))
    ext.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      @intrinsic
      def addk(t, x):
          k = K
          return x(x), lambda c, b, s, a: b.add(a[0], a[0].type(k))
      def plain(x): pass
      @type_callable(plain)
      def _(c): return lambda x: x
      @lower_builtin(plain, types.Integer)
      def _(c, b, s, a): return b.mul(a[0], a[0].type(K))
  steps:
  - {prints: "2\n12 11"}
  - {warm: true, prints: "2\n12 11"}
  - {env: {K: '2'}, prints: "3\n13 12"}
with-typed-containers:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      from numba.typed import Dict
      @intrinsic
      def put(t, d, k):
          def gen(c, b, s, a):
              fn = c.typing_context.resolve_value_type(operator.setitem)
              sig = fn.get_call_type(c.typing_context, (d, k, types.int64), {})
              c.get_function(fn, sig)(b, [*a, ir.IntType(64)(K)])
              return c.compile_internal(b, lambda d: len(d), types.intp(d), a[:1])
          return types.intp(d, k), gen
      @njit
      def f(d): return put(d, 1) + put(d, 2) + d[2]
      @njit
      def g(d): return put(d, 3)
      d = Dict.empty(types.int64, types.int64); print(f(d))
      if sys.argv[1:]: print(g(d))
  steps:
  - {prints: '4'}
  - {warm: true, prints: '4'}
  - {args: more, prints: "4\n3"}
compile-internal-reads-module-attribute:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      import conf
      @intrinsic
      def op(t, x):
          def gen(c, b, s, a):
              def impl(x): return x + conf.OFFSET
              return c.compile_internal(b, impl, s, a)
          return x(x), gen
      @njit
      def f(x): return op(x)
      print(f(10))
    conf.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      OFFSET = 1
  steps:
  - {prints: '11'}
  - {warm: true, prints: '11'}
custom-iterator:
  files:
    main.py: |
      import os
      from numba import types
      from numba.core import cgutils
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      from numba.core.imputils import iternext_impl, RefType
      class It(types.SimpleIteratorType):
          def __init__(s): super().__init__("countdown", types.int64)
      it = It()
      @register_model(It)
      class M(models.StructModel):
          def __init__(s, d, t): super().__init__(d, t, [("p", types.EphemeralPointer(types.int64))])
      @intrinsic
      def countdown(t, n):
          def gen(c, b, s, a):
              h = c.make_helper(b, it); h.p = cgutils.alloca_once_value(b, a[0]); return h._getvalue()
          return it(types.int64), gen
      @lower_builtin("iternext", It)
      @iternext_impl(RefType.UNTRACKED)
      def nxt(c, b, s, a, result):
          p = c.make_helper(b, it, a[0]).p; v = b.load(p); ok = b.icmp_signed(">", v, v.type(0))
          result.set_valid(ok)
          with b.if_then(ok):
              result.yield_(v); b.store(b.sub(v, v.type(K)), p)
      @njit
      def f(n):
          s = 0
          for x in countdown(n): s += x
          for i, x in enumerate(countdown(4)): s += i * x
          for x, y in zip(countdown(n), countdown(3)): s += x * y
          return s
      print(f(6))
  steps:
  - {prints: '63'}
  - {warm: true, prints: '63'}
  - {env: {K: '2'}, prints: '36'}
  - {cycle: true, prints: '63'}
forceobj-loop-calls-intrinsic:
  files:
    main.py: |
      import os
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      import decimal
      @intrinsic
      def addk(t, x): return x(x), lambda c, b, s, a: b.add(a[0], a[0].type(K))
      def make(m):
          @numba.jit(forceobj=True)
          def f(n):
              d = decimal.Decimal(n); s = 0
              for i in range(n): s += addk(i) * m
              return d + s
          return f
      print(make(2)(4), make(3)(4))
  steps:
  - {prints: 24 34}
  - {warm: true, prints: 24 34}
  - {env: {K: '2'}, prints: 32 46}
  - {cycle: true, prints: 24 34}
interval-getattr-generic-and-bound-cycle:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      from iv import Interval, IntervalType, interval_type, lower_constant
      from numba.core.typing.templates import AttributeTemplate, bound_function, signature
      from numba.core.imputils import lower_getattr_generic
      FIELDS = {"mid": 0.5, "quarter": 0.25 * K}
      @infer_getattr
      class A(AttributeTemplate):
          key = IntervalType
          @bound_function("iv.scale")
          def resolve_scale(self, ty, args, kws): return signature(interval_type, types.float64)
          def generic_resolve(self, ty, attr):
              if attr in FIELDS: return types.float64
      @lower_getattr_generic(IntervalType)
      def ga(c, b, ty, v, attr):
          p = FIELDS[attr]
          return c.compile_internal(b, lambda i: i.lo + p * i.width, types.float64(ty), [v])
      @lower_builtin("iv.scale", IntervalType, types.float64)
      def sc(c, b, s, a): return c.compile_internal(b, lambda i, k: Interval(i.lo * k, i.hi * k), s, a)
      @njit
      def f(i): return i.scale(2).mid + i.quarter
      @njit
      def g(i): return i.scale(3).quarter
      print(f(Interval(1., 2.)))
      if sys.argv[1:]: print(g(Interval(1., 2.)))
    iv.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      from numba.core.typing.asnumbatype import as_numba_type
      from contextlib import ExitStack
      from numba.core.imputils import lower_constant, iternext_impl, RefType, impl_ret_borrowed
      class Interval:
          def __init__(self, lo, hi): self.lo, self.hi = lo, hi
          def __repr__(self): return "Interval(%f, %f)" % (self.lo, self.hi)
      class IntervalType(types.Type):
          def __init__(self): super().__init__(name="Interval")
      interval_type = IntervalType()
      @typeof_impl.register(Interval)
      def _(val, c): return interval_type
      as_numba_type.register(Interval, interval_type)
      @type_callable(Interval)
      def type_interval(context):
          def typer(lo, hi):
              if isinstance(lo, types.Float) and isinstance(hi, types.Float): return interval_type
          return typer
      @register_model(IntervalType)
      class IntervalModel(models.StructModel):
          def __init__(self, dmm, fe_type):
              models.StructModel.__init__(self, dmm, fe_type, [("lo", types.float64), ("hi", types.float64)])
      make_attribute_wrapper(IntervalType, "lo", "lo")
      make_attribute_wrapper(IntervalType, "hi", "hi")
      @overload_attribute(IntervalType, "width")
      def get_width(i): return lambda i: i.hi - i.lo
      @lower_builtin(Interval, types.Float, types.Float)
      def impl_interval(context, builder, sig, args):
          i = cgutils.create_struct_proxy(sig.return_type)(context, builder)
          i.lo, i.hi = args
          return i._getvalue()
      @unbox(IntervalType)
      def unbox_interval(typ, obj, c):
          err = cgutils.alloca_once_value(c.builder, cgutils.false_bit)
          i = cgutils.create_struct_proxy(typ)(c.context, c.builder)
          with ExitStack() as stack:
              for name in "lo", "hi":
                  o = c.pyapi.object_getattr_string(obj, name)
                  with cgutils.early_exit_if_null(c.builder, stack, o):
                      c.builder.store(cgutils.true_bit, err)
                  n = c.unbox(types.float64, o)
                  c.pyapi.decref(o)
                  with cgutils.early_exit_if(c.builder, stack, n.is_error):
                      c.builder.store(cgutils.true_bit, err)
                  setattr(i, name, n.value)
          return NativeValue(i._getvalue(), is_error=c.builder.load(err))
      @box(IntervalType)
      def box_interval(typ, val, c):
          ret = cgutils.alloca_once(c.builder, c.pyapi.pyobj)
          fail = c.pyapi.get_null_object()
          with ExitStack() as stack:
              i = cgutils.create_struct_proxy(typ)(c.context, c.builder, value=val)
              lo = c.box(types.float64, i.lo)
              with cgutils.early_exit_if_null(c.builder, stack, lo):
                  c.builder.store(fail, ret)
              hi = c.box(types.float64, i.hi)
              cls = c.pyapi.unserialize(c.pyapi.serialize_object(Interval))
              res = c.pyapi.call_function_objargs(cls, (lo, hi))
              for o in lo, hi, cls: c.pyapi.decref(o)
              c.builder.store(res, ret)
          return c.builder.load(ret)
  steps:
  - {cycle: true, prints: '4.25'}
interval-in-objmode-generator-list:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      from iv import *
      @njit
      def gen(n):
          for k in range(n): yield Interval(0., float(k))
      @njit
      def f(i):
          with numba.objmode(j=interval_type):
              j = Interval(i.lo, i.hi * 2)
          return [i, j], (j, 1)
      print(list(gen(2)), f(Interval(1., 2.)))
    iv.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      from numba.core.typing.asnumbatype import as_numba_type
      from contextlib import ExitStack
      from numba.core.imputils import lower_constant, iternext_impl, RefType, impl_ret_borrowed
      class Interval:
          def __init__(self, lo, hi): self.lo, self.hi = lo, hi
          def __repr__(self): return "Interval(%f, %f)" % (self.lo, self.hi)
      class IntervalType(types.Type):
          def __init__(self): super().__init__(name="Interval")
      interval_type = IntervalType()
      @typeof_impl.register(Interval)
      def _(val, c): return interval_type
      as_numba_type.register(Interval, interval_type)
      @type_callable(Interval)
      def type_interval(context):
          def typer(lo, hi):
              if isinstance(lo, types.Float) and isinstance(hi, types.Float): return interval_type
          return typer
      @register_model(IntervalType)
      class IntervalModel(models.StructModel):
          def __init__(self, dmm, fe_type):
              models.StructModel.__init__(self, dmm, fe_type, [("lo", types.float64), ("hi", types.float64)])
      make_attribute_wrapper(IntervalType, "lo", "lo")
      make_attribute_wrapper(IntervalType, "hi", "hi")
      @overload_attribute(IntervalType, "width")
      def get_width(i): return lambda i: i.hi - i.lo
      @lower_builtin(Interval, types.Float, types.Float)
      def impl_interval(context, builder, sig, args):
          i = cgutils.create_struct_proxy(sig.return_type)(context, builder)
          i.lo, i.hi = args
          return i._getvalue()
      @unbox(IntervalType)
      def unbox_interval(typ, obj, c):
          err = cgutils.alloca_once_value(c.builder, cgutils.false_bit)
          i = cgutils.create_struct_proxy(typ)(c.context, c.builder)
          with ExitStack() as stack:
              for name in "lo", "hi":
                  o = c.pyapi.object_getattr_string(obj, name)
                  with cgutils.early_exit_if_null(c.builder, stack, o):
                      c.builder.store(cgutils.true_bit, err)
                  n = c.unbox(types.float64, o)
                  c.pyapi.decref(o)
                  with cgutils.early_exit_if(c.builder, stack, n.is_error):
                      c.builder.store(cgutils.true_bit, err)
                  setattr(i, name, n.value)
          return NativeValue(i._getvalue(), is_error=c.builder.load(err))
      @box(IntervalType)
      def box_interval(typ, val, c):
          ret = cgutils.alloca_once(c.builder, c.pyapi.pyobj)
          fail = c.pyapi.get_null_object()
          with ExitStack() as stack:
              i = cgutils.create_struct_proxy(typ)(c.context, c.builder, value=val)
              lo = c.box(types.float64, i.lo)
              with cgutils.early_exit_if_null(c.builder, stack, lo):
                  c.builder.store(fail, ret)
              hi = c.box(types.float64, i.hi)
              cls = c.pyapi.unserialize(c.pyapi.serialize_object(Interval))
              res = c.pyapi.call_function_objargs(cls, (lo, hi))
              for o in lo, hi, cls: c.pyapi.decref(o)
              c.builder.store(res, ret)
          return c.builder.load(ret)
  steps:
  - {prints: '[Interval(0.000000, 0.000000), Interval(0.000000, 1.000000)] ([Interval(1.000000, 2.000000), Interval(1.000000, 4.000000)], (Interval(1.000000,
      4.000000), 1))'}
  - {warm: true, prints: '[Interval(0.000000, 0.000000), Interval(0.000000, 1.000000)] ([Interval(1.000000, 2.000000), Interval(1.000000, 4.000000)], (Interval(1.000000,
      4.000000), 1))'}
  - {cycle: true, prints: '[Interval(0.000000, 0.000000), Interval(0.000000, 1.000000)] ([Interval(1.000000, 2.000000), Interval(1.000000, 4.000000)], (Interval(1.000000,
      4.000000), 1))'}
intrinsic-calls-compiled-overload:
  files:
    main.py: |
      import os
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      @njit
      def helper(x): return x * 2 + K
      @intrinsic
      def call(t, x):
          sig = t.resolve_function_type(numba.typeof(helper), (x,), {})
          def gen(c, b, s, a):
              cres = helper.overloads[sig.args]
              c.add_linking_libs([cres.library])
              return c.call_internal(b, cres.fndesc, sig, a)
          return sig, gen
      @njit
      def f(x): return call(x)
      print(f(3), helper.signatures)
  steps:
  - {prints: '7 [(int64,)]'}
  - {warm: true, prints: '7 [(int64,)]'}
  - {env: {K: '2'}, prints: '8 [(int64,)]'}
  - {cycle: true, prints: '7 [(int64,)]'}
intrinsic-get-compile-result:
  files:
    main.py: |
      import os
      from numba import types
      from numba.extending import *
      K = int(os.environ.get("K", 1))
      @njit
      def helper(x): return x * 2 + K
      @intrinsic
      def call(t, fn, x):
          cres = fn.dispatcher.get_compile_result(types.int64(x))
          def gen(c, b, s, a):
              c.active_code_library.add_linking_library(cres.library)
              return c.call_internal(b, cres.fndesc, cres.signature, a[1:])
          return cres.signature.return_type(fn, x), gen
      @njit
      def f(x): return call(helper, x)
      print(f(3), helper.signatures)
  steps:
  - {prints: '7 [(int64,)]'}
  - {warm: true, prints: '7 [(int64,)]'}
  - {env: {K: '2'}, prints: '8 [(int64,)]'}
  - {cycle: true, prints: '7 [(int64,)]'}
intrinsic-returns-resolved-signature:
  files:
    main.py: |
      import os
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      @njit
      def helper(x): return x + 1
      @intrinsic
      def call(t, x):
          fnty = numba.typeof(helper)
          sig = fnty.get_call_type(t, (x,), {})
          return sig, lambda c, b, s, a: c.get_function(fnty, s)(b, a)
      @njit
      def f(x): return call(x)
      print(f(3))
  steps:
  - {prints: '4'}
  - {warm: true, prints: '4'}
memo-of-a-resolved-signature:
  files:
    main.py: |
      import os
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      import functools
      from numba.core.registry import cpu_target
      STEP = 1 if K == 1 else 0.5
      @njit
      def helper(x): return x + STEP
      @functools.cache
      def signature_for(ty): return cpu_target.typing_context.resolve_function_type(numba.typeof(helper), (ty,), {})
      @intrinsic
      def call(t, x):
          sig = signature_for(x)
          return sig.return_type(x), lambda c, b, s, a: c.get_function(numba.typeof(helper), sig)(b, a)
      @njit
      def f(x): return call(x)
      print(f(3))
  steps:
  - {prints: '4'}
  - {env: {K: '2'}, prints: '3.5'}
memo-of-a-routine:
  files:
    main.py: |
      import os, sys
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      import functools
      from numba.core.registry import cpu_target
      def impl(x): return x * 2
      @functools.cache
      def routine(ty): return cpu_target.target_context.compile_subroutine(None, impl, ty(ty))
      @intrinsic
      def dbl(t, x):
          def gen(c, b, s, a):
              cres = routine(x); c.add_linking_libs([cres.library])
              return c.call_internal(b, cres.fndesc, s, a)
          return x(x), gen
      @njit
      def f(x): return dbl(x)
      @njit
      def g(x): return dbl(x) + 1
      print(f(3))
      if sys.argv[1:]: print(g(3))
  steps:
  - {prints: '6'}
  - {args: more, prints: "6\n7"}
mutable-cell-reflect-setattr-cleanup-cycle:
  files:
    main.py: |
      import os
      from numba import types
      from numba.core import cgutils
      from numba.extending import (register_model, models, lower_getattr, infer_getattr, typeof_impl, unbox, reflect, NativeValue)
      K = int(os.environ.get("K", 1))
      from numba.core.typing.templates import AttributeTemplate
      from numba.core.imputils import lower_setattr
      class Cell:
          def __init__(s, v): s.v = v
          def done(s): print("done")
      class CT(types.Type):
          reflected = True
          def __init__(s): super().__init__("Cell")
      ct = CT()
      typeof_impl.register(Cell)(lambda v, c: ct)
      @register_model(CT)
      class M(models.StructModel):
          def __init__(s, d, t): super().__init__(d, t, [("p", types.CPointer(types.int64)), ("o", types.pyobject)])
      @infer_getattr
      class A(AttributeTemplate):
          key = ct
          def resolve_v(s, t): return types.int64
      @lower_getattr(CT, "v")
      def g(c, b, t, v): return b.load(c.make_helper(b, t, v).p)
      @lower_setattr(CT, "v")
      def s(c, b, sig, a): b.store(b.mul(a[1], a[1].type(K)), c.make_helper(b, ct, a[0]).p)
      @unbox(CT)
      def u(t, o, c):
          h = c.context.make_helper(c.builder, t)
          v = c.pyapi.object_getattr_string(o, "v")
          h.p = cgutils.alloca_once_value(c.builder, c.pyapi.long_as_longlong(v)); h.o = o
          def cleanup():
              c.pyapi.decref(v); c.pyapi.decref(c.pyapi.call_method(o, "done"))
          return NativeValue(h._getvalue(), is_error=c.pyapi.c_api_error(), cleanup=cleanup)
      @reflect(CT)
      def r(t, v, c):
          h = c.context.make_helper(c.builder, t, v)
          c.pyapi.object_setattr_string(h.o, "v", c.box(types.int64, c.builder.load(h.p)))
      @njit
      def f(a, b, n): a.v += b.v + n
      a, b = Cell(1), Cell(2); f(a, b, 3); print(a.v)
  steps:
  - {cycle: true, prints: "done\ndone\n6"}
named-struct-layout-changes:
  files:
    main.py: |
      import os
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      @intrinsic
      def second(t, arr):
          def gen(c, b, s, a):
              i = ir.IntType(64)
              header = b.module.context.get_identified_type("struct.header")
              if header.is_opaque: header.set_body(ir.ArrayType(i, K), i)
              p = b.bitcast(c.make_array(arr)(c, b, a[0]).data, header.as_pointer())
              return b.load(cgutils.gep_inbounds(b, p, 0, 1))
          return types.int64(arr), gen
      @njit
      def f(a): return second(a)
      print(f(np.arange(5) * 10))
  steps:
  - {prints: '10'}
  - {env: {K: '2'}, prints: '20'}
print-of-an-interval:
  files:
    main.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      from iv import Interval
      @njit
      def f(x): print(Interval(x, 2.))
      f(1.)
    iv.py: |
      import os, sys, operator
      from llvmlite import ir
      from numba import types
      from numba.core import cgutils
      from numba.extending import (intrinsic, overload, overload_attribute, register_jitable, register_model, models, lower_builtin, lower_cast, lower_getattr, infer_getattr, type_callable, typeof_impl, make_attribute_wrapper, box, unbox, reflect, NativeValue, SentryLiteralArgs)
      K = int(os.environ.get("K", 1))
      from numba.core.typing.asnumbatype import as_numba_type
      from contextlib import ExitStack
      from numba.core.imputils import lower_constant, iternext_impl, RefType, impl_ret_borrowed
      class Interval:
          def __init__(self, lo, hi): self.lo, self.hi = lo, hi
          def __repr__(self): return "Interval(%f, %f)" % (self.lo, self.hi)
      class IntervalType(types.Type):
          def __init__(self): super().__init__(name="Interval")
      interval_type = IntervalType()
      @typeof_impl.register(Interval)
      def _(val, c): return interval_type
      as_numba_type.register(Interval, interval_type)
      @type_callable(Interval)
      def type_interval(context):
          def typer(lo, hi):
              if isinstance(lo, types.Float) and isinstance(hi, types.Float): return interval_type
          return typer
      @register_model(IntervalType)
      class IntervalModel(models.StructModel):
          def __init__(self, dmm, fe_type):
              models.StructModel.__init__(self, dmm, fe_type, [("lo", types.float64), ("hi", types.float64)])
      make_attribute_wrapper(IntervalType, "lo", "lo")
      make_attribute_wrapper(IntervalType, "hi", "hi")
      @overload_attribute(IntervalType, "width")
      def get_width(i): return lambda i: i.hi - i.lo
      @lower_builtin(Interval, types.Float, types.Float)
      def impl_interval(context, builder, sig, args):
          i = cgutils.create_struct_proxy(sig.return_type)(context, builder)
          i.lo, i.hi = args
          return i._getvalue()
      @unbox(IntervalType)
      def unbox_interval(typ, obj, c):
          err = cgutils.alloca_once_value(c.builder, cgutils.false_bit)
          i = cgutils.create_struct_proxy(typ)(c.context, c.builder)
          with ExitStack() as stack:
              for name in "lo", "hi":
                  o = c.pyapi.object_getattr_string(obj, name)
                  with cgutils.early_exit_if_null(c.builder, stack, o):
                      c.builder.store(cgutils.true_bit, err)
                  n = c.unbox(types.float64, o)
                  c.pyapi.decref(o)
                  with cgutils.early_exit_if(c.builder, stack, n.is_error):
                      c.builder.store(cgutils.true_bit, err)
                  setattr(i, name, n.value)
          return NativeValue(i._getvalue(), is_error=c.builder.load(err))
      @box(IntervalType)
      def box_interval(typ, val, c):
          ret = cgutils.alloca_once(c.builder, c.pyapi.pyobj)
          fail = c.pyapi.get_null_object()
          with ExitStack() as stack:
              i = cgutils.create_struct_proxy(typ)(c.context, c.builder, value=val)
              lo = c.box(types.float64, i.lo)
              with cgutils.early_exit_if_null(c.builder, stack, lo):
                  c.builder.store(fail, ret)
              hi = c.box(types.float64, i.hi)
              cls = c.pyapi.unserialize(c.pyapi.serialize_object(Interval))
              res = c.pyapi.call_function_objargs(cls, (lo, hi))
              for o in lo, hi, cls: c.pyapi.decref(o)
              c.builder.store(res, ret)
          return c.builder.load(ret)
  steps:
  - {prints: 'Interval(1.000000, 2.000000)'}
  - {warm: true, prints: 'Interval(1.000000, 2.000000)'}
python-api-in-intrinsic:
  files:
    main.py: |
      import os
      from numba import types
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      class Log:
          items = []
      def record(x): Log.items.append(x * K)
      @intrinsic
      def emit(t, x):
          def gen(c, b, s, a):
              api = c.get_python_api(b); g = api.gil_ensure()
              c.nrt.incref(b, x, a[0])
              o = api.from_native_value(x, a[0], c.get_env_manager(b))
              fn = api.unserialize(api.serialize_object(record))
              api.decref(api.call_function_objargs(fn, [o])); api.decref(o); api.gil_release(g)
              return c.get_dummy_value()
          return types.none(x), gen
      @njit
      def f(a): emit(a); emit(1.5); emit(a)
      f(np.arange(2)); print(Log.items)
  steps:
  - {prints: '[array([0, 1]), 1.5, array([0, 1])]'}
  - {warm: true, prints: '[array([0, 1]), 1.5, array([0, 1])]'}
  - {env: {K: '2'}, prints: '[array([0, 2]), 3.0, array([0, 2])]'}
  - {cycle: true, prints: '[array([0, 1]), 1.5, array([0, 1])]'}
routine-kept-by-the-typing-of-an-intrinsic:
  files:
    main.py: |
      import os, sys
      from numba.extending import (intrinsic)
      K = int(os.environ.get("K", 1))
      from numba.core.registry import cpu_target
      @intrinsic
      def sine(t, x):
          sig = x(x)
          impl = cpu_target.target_context.get_function(abs, sig)
          return sig, lambda c, b, s, a: impl(b, a)
      @njit
      def f(x): return sine(x)
      @njit
      def g(x): return sine(x) + 1
      print(f(-3))
      if sys.argv[1:]: print(g(-3))
  steps:
  - {prints: '3'}
  - {args: more, prints: "3\n4"}
