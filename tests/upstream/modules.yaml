# Each module of numba.tests that is run, with the tests that cannot pass with the store on, and why.
test_closure:
test_func_lifetime:
test_event:
  TestEvent.test_global_register: counts compile events, and a load has none
  TestEvent.test_lifted_dispatcher: counts compile events, and a load has none
  TestEvent.test_recording_listener: counts compile events, and a load has none
  TestEvent.test_run_pass_event: counts compiler passes, and a load has none
test_warnings:
test_fastmath:
test_struct_ref:
  TestStructRefCaching.test_structref_caching: counts the hits and misses of Numba's cache
test_withlifting:
  TestLiftObjCaching.test_objmode_caching_basic: counts the hits of Numba's cache
  TestLiftObjCaching.test_objmode_caching_call_closure_bad: counts the hits of Numba's cache
  TestLiftObjCaching.test_objmode_caching_call_closure_good: counts the hits of Numba's cache
test_function_type:
test_dispatcher:
  TestNoRetryFailedSignature.test_error_count: counts the calls of a typing function, which the key calls too
test_extending:
  TestOverloadMethodCaching.test_caching_overload_method: counts the hits and misses of Numba's cache
  TestCachingOverloadObjmode.test_check_objmode_cache_ndarray: counts the hits of Numba's cache
test_looplifting:
  TestLoopLiftingAnnotate.test_annotate_1: a loaded function is annotated from a copy, whose loops have not run
test_ctypes:
test_globals:
test_exceptions:
test_recursion:
test_generators:
test_cfunc:
test_enums:
test_objects:
npyufunc.test_dufunc:
  TestDUFuncAt.test_ufunc_at_experimental_warning: an identical ufunc has had this warning, which a load gives only once
npyufunc.test_gufunc:
test_num_threads:
