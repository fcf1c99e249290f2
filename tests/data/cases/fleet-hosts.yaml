# Hosts on which a process of jitwarm's could be taken for the program.
workers-add-nothing-to-the-metrics:
  needs:
  - prometheus_client
  files:
    k.py: |
      from jitwarm.integrations import prometheus
      prometheus.register()
      @njit
      def f(x): return x + 1
      @njit
      def g(x): return x + 2
    m.yaml: |
      version: 1
      functions: [{function: "k:f", signatures: ["(int64,)"]}, {function: "k:g", signatures: ["(int64,)"]}]
    main.py: |
      import jitwarm, k
      from prometheus_client import CollectorRegistry, multiprocess
      jitwarm.warm("m.yaml", background=True).wait()
      multiprocess.MultiProcessCollector(registry := CollectorRegistry())
      print(registry.get_sample_value("jitwarm_compile_seconds_count"))
  steps:
  - shell: mkdir counts && PROMETHEUS_MULTIPROC_DIR=$PWD/counts python main.py
    prints: '0.0'
frozen-program-on-two-kinds-of-gpu:
  needs:
  - numba_cuda
  files:
    k.py: |
      from numba import cuda
      @cuda.jit
      def f(a): a[0] = 1
    m.yaml: |
      version: 1
      functions: [{function: "k:f", signatures: ["(float32[::1],)"]}]
    app: |
      #!/bin/sh
      exec python main.py "$@"
    main.py: |
      import os, sys
      if os.environ.get("STARTED"):
          if "--jitwarm-worker" not in sys.argv: open("ran-again", "w")
          sys.exit()
      os.environ["STARTED"] = "1"
      sys.frozen, sys.executable = True, os.path.abspath("app")
      import jitwarm
      jitwarm.warm("m.yaml", compile=False)
      print("ran again" if os.path.exists("ran-again") else "ran once")
  steps:
  - shell: mkdir lib && gcc -w -shared -fPIC -Wl,-soname,libcuda.so.1 -o lib/libcuda.so.1 $PROJECT/tests/support/driver.c && ln -s libcuda.so.1 lib/libcuda.so &&
      ln -s libcuda.so.1 lib/libnvidia-ml.so.1
  - shell: chmod +x app && jitwarm warm m.yaml -j 1 --cuda-arch sm_90
  - env:
      LD_LIBRARY_PATH: lib
      DRIVER_GPU: 9.0,8.6
      DRIVER_LOG: log
    shell: ./app
    prints: ran once
