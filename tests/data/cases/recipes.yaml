# Programs for which the recorder once chose a wrong recipe, wrote too much, or said too little.
url-secret-taken-for-a-search-path:
  files:
    main.py: |
      print(njit(lambda x: x + 1)(1))
  steps:
  - env: {DB: "mysql://root:SECRETpw1@db/app", REDIS_URL: "redis://:SECRETpw2@cache:6379/0"}
    shell: jitwarm record --workload -o m.yaml main.py --db "$DB" --cache "$REDIS_URL" && cat m.yaml
    never_says: [SECRETpw2, SECRETpw1]
password-from-a-url-in-a-closure:
  files:
    main.py: |
      import os, urllib.parse
      def make(salt):
          @njit
          def f(x): return x + len(salt)
          return f
      print(make(urllib.parse.urlparse(os.environ["REDIS_URL"]).password)(1))
  steps:
  - env: {REDIS_URL: "redis://:SECRETpw@cache:6379/0"}
    shell: jitwarm record -o m.yaml main.py && cat m.yaml && (cat m.timings.json; true)
    never_says: [SECRETpw]
capture-of-a-module-that-parses-arguments:
  files:
    main.py: |
      import model; print(model.f(1))
    model.py: |
      import argparse
      p = argparse.ArgumentParser(); p.add_argument("n", type=int); N = p.parse_args().n
      @njit
      def f(x): return x + N
  steps:
  - {cycle: true, args: "3", prints: "4"}
capture-of-a-module-that-needs-a-variable:
  files:
    main.py: |
      import os
      os.environ["SCALE"] = "3"
      import k; print(k.f(1))
    k.py: |
      import os
      S = int(os.environ["SCALE"])
      @njit
      def f(x): return x * S
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "3"
capture-in-a-package-that-asks-for-its-version:
  files:
    main.py: |
      from pkg import k; print(k.f(1))
    pkg/__init__.py: |
      import subprocess
      __version__ = subprocess.run(["echo", "1"], capture_output=True).stdout
    pkg/k.py: |
      import pkg
      LABEL = "pkg " + pkg.__version__.decode()
      @njit
      def f(x): return x + 1
  steps:
  - {cycle: true, prints: "2"}
a-rebuilt-script-sets-a-modules-global:
  files:
    k.py: |
      N = 1
      @njit
      def f(x): return x + N
    main.py: |
      import k
      k.N = 5
      @njit
      def h(x): return x + k.N
      print(h(1), k.f(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "6 6"
a-rejected-candidate-leaves-its-assignment:
  files:
    k.py: |
      N = 1
      @njit
      def f(x): return x + N
    main.py: |
      import k
      @njit
      def h(x): return x + k.N
      a = h(1)
      k.N = 5
      print(a, k.f(1))
  steps:
  - {cycle: true, prints: "2 6"}
one-command-in-two-folders:
  files:
    a/main.py: |
      @njit
      def fa(x): return x + 1
      print(fa(1))
    b/main.py: |
      @njit
      def fb(x): return x + 2
      print(fb(1))
  steps:
  - shell: for d in a b; do (cd $d; jitwarm record --workload -o m.yaml main.py) || exit 1; done
  - shell: cd a; jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "2"
edited-constant-of-a-captured-script-function:
  files:
    main.py: |
      import json
      CFG = json.loads("2")
      STEPS = 10
      @njit
      def f(x): return x * CFG + STEPS
      print(f(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py && sed -i 's/= 10/= 20/' main.py
  - shell: if jitwarm warm m.yaml && jitwarm check --stored m.yaml; then jitwarm run --manifest m.yaml --strict --no-compile main.py; fi
two-modules-of-one-name:
  files:
    main.py: |
      import subprocess, sys
      for d in "a", "b": subprocess.run([sys.executable, d + "/run.py"], check=True)
    a/run.py: import utils; print(utils.f(1))
    b/run.py: import utils; print(utils.f(1))
    a/utils.py: |
      @njit
      def f(x): return x + 1
    b/utils.py: |
      @njit
      def f(x): return x + 2
  steps:
  - shell: jitwarm record -o m.yaml main.py && rm -r "$JITWARM_STORE"
  - shell: if jitwarm warm -j1 m.yaml; then jitwarm run --manifest m.yaml --strict --no-compile main.py; fi
run-folder-is-made-again:
  files:
    main.py: |
      import k; print(k.f(1))
    k.py: |
      import os, time
      os.makedirs(f"runs/{time.time_ns()}")
      @njit
      def f(x): return x + 1
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2; rm -r "$JITWARM_STORE"; jitwarm warm -j1 m.yaml >&2; ls runs | wc -l
    prints: "1"
a-variable-that-names-a-dtype:
  files:
    k.py: |
      @njit
      def f(x): return x + 1
    main.py: |
      import k; print(k.f(np.ones(1, "f4")[0]))
  steps:
  - env: {TORCH_DTYPE: float32}
    shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "2.0"
a-variable-that-names-the-script:
  files:
    app.py: |
      def make(a): return njit(lambda x: x + a[0])
      print(make(np.ones(2))(1))
  steps:
  - {cycle: true, script: app.py, env: {FLASK_APP: app.py}, prints: "2.0"}
unused-text-in-a-captured-module:
  files:
    cred.json: '{"scale": 2, "password": "SECRET-file"}'
    main.py: |
      import json, types
      def make():
          cfg = types.ModuleType("cfg"); vars(cfg).update(json.load(open("cred.json")))
          @njit
          def f(x): return x * cfg.scale
          return f
      print(make()(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py && ! grep -rla SECRET m.*
unused-text-in-a-captured-class:
  files:
    cred.txt: SECRET-file
    main.py: |
      from numba.extending import overload
      def build():
          class Config:
              scale = 2
              password = open("cred.txt").read()
          def g(x): pass
          @overload(g)
          def _(x):
              k = Config.scale
              return lambda x: x * k
          return njit(lambda x: g(x))
      print(build()(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py && ! grep -rla SECRET m.*
a-capture-with-data-in-an-enum-is-named:
  files:
    cred.txt: SECRET-file
    main.py: |
      import enum
      def make():
          Mode = enum.Enum("Mode", {"A": "a", "KEY": open("cred.txt").read()})
          return njit(lambda x: x + (Mode.A == Mode.A))
      print(make()(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py 2>said; ! grep -rla SECRET m.* || grep "holds the program's data" said
recorder-shows-a-secret-from-an-import-error:
  files:
    main.py: |
      import os
      os.environ["READY"] = "1"
      import k; print(k.f(1))
    k.py: |
      import os
      T = os.environ["TOKEN"]
      if "READY" not in os.environ: raise RuntimeError("cannot log in with " + T)
      @njit
      def f(x): return x + len(T)
  steps:
  - env: {TOKEN: SECRET-abc123}
    shell: jitwarm record -o m.yaml main.py
    never_says: [SECRET-abc123]
a-caught-compile-error-of-another-class:
  files:
    main.py: |
      def d(x): return [x, "a"]
      try: njit(d)(1)
      except Exception as e: print(type(e).__name__)
  steps:
  - shell: jitwarm record -o m.yaml main.py 2>said; grep __main__:d said || jitwarm run --manifest m.yaml --strict main.py
a-child-with-its-own-environment:
  files:
    main.py: |
      import os, subprocess, sys
      subprocess.run([sys.executable, "child.py"], env={k: os.environ[k] for k in ("PATH", "PYTHONPATH", "PROBE_OUT")}, check=True)
    child.py: |
      print(njit(lambda x: x * 2)(2))
  steps:
  - shell: jitwarm record -o m.yaml main.py 2>&1 | grep -i child || grep lambda m.yaml
replace-keeps-a-dbt-file:
  files:
    main.py: |
      njit(lambda x: x)(1)
    sources.yml: |
      version: 2
      sources:
        - name: shop
          tables: [{name: orders}]
  steps:
  - shell: jitwarm record --replace -o sources.yml main.py; cat sources.yml
    says: [orders]
job-that-works-in-threads:
  files:
    job.py: |
      from concurrent.futures import ThreadPoolExecutor
      @njit
      def f(x): return x + 1
      def send(x):
          with open("sent", "a") as out: print(x, file=out)
      with ThreadPoolExecutor(1) as pool:
          done = list(pool.map(send, ["invoice"]))
    main.py: |
      import job
      job.f(1)
  steps:
  - shell: jitwarm record -o m.yaml main.py && jitwarm warm -q m.yaml && cat sent
    prints: invoice
job-that-works-in-spawned-processes:
  files:
    work.py: |
      def send(x):
          with open("sent", "a") as out: print(x, file=out)
    job.py: |
      import multiprocessing, work
      @njit
      def f(x): return x + 1
      p = multiprocessing.get_context("spawn").Process(target=work.send, args=("invoice",))
      p.start(); p.join()
    main.py: |
      if __name__ == "__main__":
          import job
          job.f(1)
  steps:
  - shell: jitwarm record -o m.yaml main.py && jitwarm warm -q m.yaml && cat sent
    prints: invoice
record-empties-the-programs-log:
  files:
    job.py: |
      import logging
      logging.basicConfig(filename="results.log", filemode="w", format="%(message)s")
      @njit
      def g(x): return x * 2
      def main(): logging.warning("result %s", g(21))
    main.py: |
      import job
      job.main()
  steps:
  - shell: jitwarm record -o m.yaml main.py && jitwarm check -q m.yaml && cat results.log
    prints: result 42
warm-api-with-a-package-that-is-a-script:
  files:
    svc/__init__.py: |
      import sqlite3
      DB = sqlite3.connect("app.db")
    svc/k.py: |
      @njit("i8(i8)")
      def e(x): return x + 1
    main.py: |
      import svc.k
    serve.py: |
      import jitwarm
      jitwarm.warm("m.yaml")
      import svc.k
      print(svc.k.e(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py && python serve.py
    prints: '2'
warm-api-with-a-type-from-a-script:
  files:
    k.py: |
      @njit
      def apply(f, x): return f(x)
    job.py: |
      import k
      @njit
      def step(x): return x + 1
      print(k.apply(step, 1))
    main.py: |
      import job
    serve.py: |
      import jitwarm
      jitwarm.warm("m.yaml", strict=True)
      import job
  steps:
  - shell: jitwarm record -o m.yaml main.py && jitwarm warm -q m.yaml && jitwarm check -q --stored m.yaml
  - shell: python serve.py
    prints: '2'
warm-api-runs-a-script-through-its-importer:
  files:
    job.py: |
      K = 2
      with open("sent", "a") as out: print("invoice", file=out)
    feat.py: |
      from job import K
      @njit
      def step(x): return x * K
    main.py: |
      import feat
      feat.step(1)
    prewarm.py: |
      import jitwarm
      jitwarm.warm("m.yaml")
  steps:
  - shell: jitwarm record -o m.yaml main.py && python prewarm.py && cat sent
    prints: invoice
recorded-import-becomes-a-job:
  files:
    job.py: |
      @njit("i8(i8)")
      def f(x): return x + 1
    main.py: |
      import job
  steps:
  - shell: jitwarm record -o m.yaml main.py
  - write:
      job.py: |
        @njit("i8(i8)")
        def f(x): return x + 1
        with open("sent", "a") as out: print("invoice", file=out)
    shell: jitwarm record --prune -o m.yaml main.py && cat sent
    prints: invoice
variable-in-a-functions-name:
  files:
    main.py: |
      import os
      name = "model_" + os.environ["TENANT"]
      space = {}
      exec(f"def {name}(x): return x + 1", space)
      njit(space[name])(1)
  steps:
  - shell: TENANT=AcmeSecret7 jitwarm record -o m.yaml main.py && cat m.yaml
    never_says: [AcmeSecret7]
prune-keeps-fails-after-the-mend:
  files:
    k.py: |
      T = {1: 2}
      @njit
      def f(x): return T[x]
    main.py: |
      import k
      try: k.f(1)
      except numba.TypingError: pass
  steps:
  - shell: jitwarm record -o m.yaml main.py
  - write:
      k.py: |
        T = (1, 2)
        @njit
        def f(x): return T[x]
    shell: jitwarm record --prune -o m.yaml main.py && cat m.yaml
    never_says: ['fails: true']

job-with-explicit-signatures-and-a-loop:
  files:
    main.py: |
      import job
    job.py: |
      import logging
      logging.basicConfig(filename="work.log")
      @njit("f8(f8)")
      def f(x): return x + 1
      for row in (1.0,):
          y = f(row)
          logging.warning("billed %s", y)
          print(y)
  steps:
  - shell: jitwarm record -o m.yaml main.py >/dev/null && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >/dev/null && grep -c billed work.log
    prints: '1'

job-whose-main-is-assigned:
  files:
    main.py: |
      import job
    job.py: |
      import logging
      logging.basicConfig(filename="work.log")
      @njit("f8(f8)")
      def g(x): return x * 2
      def main():
          logging.warning("billed %s", g(1.0))
          return 0
      status = main()
  steps:
  - shell: jitwarm record -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >/dev/null && grep -c billed work.log
    prints: '1'

path-built-from-a-variable-in-a-closure:
  files:
    k.py: |
      def make(prefix):
          @njit
          def under(n): return len(prefix) + n
          return under
    main.py: |
      import os, k
      print(k.make(os.path.join(os.environ["DATA_DIR"], "in"))(1))
  steps:
  - shell: mkdir customer-acme && DATA_DIR=$PWD/customer-acme jitwarm record -o m.yaml main.py && ! grep -ra customer-acme m.*

path-from-a-variable-in-a-workload:
  files:
    main.py: |
      @njit
      def f(x): return x + 1
      print(f(1))
  steps:
  - shell: mkdir customer-acme && export OUT=$PWD/customer-acme && jitwarm record --workload -o m.yaml main.py --out "$OUT/res.txt" && ! grep customer-acme m.yaml

password-of-a-url-in-a-workload:
  files:
    main.py: |
      @njit
      def f(x): return x + 1
      print(f(1))
  steps:
  - shell: jitwarm record --workload -o m.yaml main.py --password Zq8hunter22; ! grep Zq8hunter22 m.yaml
    env: {DATABASE_URL: "postgres://app:Zq8hunter22@db/x"}

job-with-a-lazy-kernel-whose-result-is-assigned:
  files:
    main.py: |
      import job
    log.py: |
      import logging
      log = logging.getLogger("audit")
      log.addHandler(logging.FileHandler("work.log"))
    job.py: |
      from log import log
      @njit
      def f(x): return x + 1
      def run():
          r = f(1.0); print(r); log.warning("billed %s", r)
          return r
      total = run()
  steps:
  - shell: jitwarm record -o m.yaml main.py >/dev/null && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >/dev/null && grep -c billed work.log
    prints: '1'

model-that-is-pickled-on-the-first-run:
  files:
    main.py: |
      import pickle, os
      def make(a):
          @njit
          def predict(x): return a * x
          return predict
      if not os.path.exists("model.pkl"):
          with open("model.pkl", "wb") as file: pickle.dump(make(2.0), file)
      print(pickle.load(open("model.pkl", "rb"))(3.0))
  steps:
  - shell: jitwarm record -o m.yaml main.py
  - shell: jitwarm record --check -o m.yaml main.py

step-run-by-runpy-run-module:
  files:
    main.py: |
      import runpy
      runpy.run_module("step2", run_name="__main__")
    step2.py: |
      @njit
      def f(x): return x + 2
      print(f(1.0))
  steps:
  - shell: jitwarm record --require-all -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '3.0'

part-of-a-variable-as-a-field-name:
  files:
    main.py: |
      import os, numpy as np
      a = np.zeros(3, dtype=[(c, "f8") for c in os.environ["TAGS"].split(",")])
      @njit
      def f(a): return len(a)
      print(f(a))
  steps:
  - env:
      TAGS: SECRETaa,SECRETbb
    shell: jitwarm record -o m.yaml main.py && cat m.yaml && (cat m.timings.json; true)
    never_says:
    - SECRETaa
    - SECRETbb

field-name-from-json-in-a-variable:
  files:
    main.py: |
      import os, json, numpy as np
      col = json.loads(os.environ["APP_CFG"])["tenant"]
      a = np.zeros(3, dtype=[(col, "f8")])
      def make(col):
          @njit
          def f(a): return a[0][col]
          return f
      print(make(col)(a))
  steps:
  - env:
      APP_CFG: '{"tenant":"SECRETacme"}'
    shell: jitwarm record -o m.yaml main.py && cat m.yaml && (cat m.timings.json; true)
    never_says:
    - SECRETacme

library-that-logs-as-it-installs-overloads:
  files:
    lib.py: |
      import logging, statistics
      from numba.extending import overload
      log = logging.getLogger(__name__)
      def install():
          @overload(statistics.fmean)
          def _fmean(data): return lambda data: sum(data) / len(data)
          log.info("overloads installed")
      install()
      @njit
      def f(x): return statistics.fmean((x, 3.0))
    main.py: |
      import lib; print(lib.f(1.0))
  steps:
  - cycle: true
    prints: '2.0'

library-that-logs-as-it-defines-a-structref:
  files:
    lib.py: |
      import logging
      from numba import types
      from numba.experimental import structref
      log = logging.getLogger(__name__)
      @structref.register
      class ST(types.StructRef): pass
      class S(structref.StructRefProxy): pass
      def setup():
          log.info("registering types")
          structref.define_proxy(S, ST, ["v"])
      setup()
      @njit
      def f(s): return s.v + 1
    main.py: |
      import lib; print(lib.f(lib.S(2)))
  steps:
  - cycle: true
    prints: '3'

library-with-a-warning-that-never-runs:
  files:
    lib.py: |
      import logging, os
      def _region():
          if "REGION" not in os.environ:
              logging.warning("REGION is not set")
          return os.environ.get("REGION", "us")
      REGION = _region()
      @njit
      def f(s): return s == REGION
    main.py: |
      import lib; print(lib.f("a"))
  steps:
  - env:
      REGION: europe-west
    shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: 'False'
job-that-reports-through-an-imported-helper:
  files:
    job.py: |
      from report import publish
      @njit
      def f(x): return x + 1
      status = publish(f(1))
    main.py: |
      import job
    report.py: |
      import logging
      logging.basicConfig(filename="job.log", level=logging.INFO)
      def publish(r):
          logging.info("WORK %s", r); return 0
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && grep -c WORK job.log
    prints: '1'
job-that-logs-at-top-level-with-a-later-kernel:
  files:
    job.py: |
      import logging
      logging.basicConfig(filename="job.log", level=logging.INFO)
      @njit
      def f(x): return x + 1
      total = sum(range(5))
      logging.info("WORK total %s", total)
    main.py: |
      import job; print(job.f(job.total))
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && grep -c WORK job.log
    prints: '1'
job-in-a-method-with-a-later-kernel:
  files:
    job.py: |
      import logging
      logging.basicConfig(filename="job.log", level=logging.INFO)
      @njit
      def f(x): return x + 1
      class Job:
          def run(self):
              logging.info("WORK done"); return 0
      status = Job().run()
    main.py: |
      import job; print(job.f(2))
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j 1 m.yaml >&2 && grep -c WORK job.log
    prints: '1'
workload-keeps-its-logging:
  files:
    main.py: |
      import logging
      logging.basicConfig(filename="job.log", level=logging.INFO)
      logging.info("WORK %s", njit(lambda: 1)())
  steps:
  - shell: jitwarm record --workload -o m.yaml main.py >&2 && jitwarm check --stored m.yaml >&2 && grep -c WORK job.log
    prints: '2'
unused-default-from-a-file:
  files:
    token.txt: SECRETfromfile
    main.py: |
      def make(token):
          @njit
          def f(x, token=token): return x + 1
          return f
      print(make(open("token.txt").read())(1, "given"))
  steps:
  - shell: jitwarm record -o m.yaml main.py && grep -rah "" m.*
    says: [made_at_run_time]
    never_says: [SECRETfromfile]
two-stages-with-a-module-of-one-name:
  files:
    a/kern.py: |
      @njit
      def f(x): return x + 1
    a/stage.py: |
      import kern; print(kern.f(1))
    b/kern.py: |
      @njit
      def f(x): return x * 5
    b/stage.py: |
      import kern; print(kern.f(1))
    main.py: |
      import subprocess, sys
      for stage in "ab": subprocess.run([sys.executable, f"{stage}/stage.py"], check=True)
  steps:
  - shell: jitwarm record -o m.yaml main.py
    says: [imports a different file, made_at_run_time]
    never_says: [has changed]
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "2\n5"
unused-item-of-a-tuple-from-a-file:
  files:
    cfg.txt: "3 SECRETpw77\n"
    main.py: |
      a, b = open("cfg.txt").read().split()
      CFG = (int(a), b)
      @njit
      def f(x): return x * CFG[0]
      print(f(2))
  steps:
  - shell: jitwarm record -o m.yaml main.py && (grep -rah -o 'SECRET[a-z0-9]*' m.*; true)
    never_says: [SECRETpw77]
docstring-of-a-generated-function:
  files:
    rule.json: '{"expr": "x * 2", "note": "SECRETnote"}'
    main.py: |
      import json
      rule = json.load(open("rule.json"))
      exec(f"def f(x):\n    '''{rule['note']}'''\n    return {rule['expr']}")
      print(njit(f)(2))
  steps:
  - shell: jitwarm record -o m.yaml main.py
    says: ["holds the program's data: the docstring of"]
part-of-a-token-in-a-byte-array:
  files:
    main.py: |
      import os, numpy as np
      KEY = np.frombuffer(os.environb.get(b"API_TOKEN")[:16], np.uint8)
      def make(key):
          @njit
          def f(x): return x ^ key[0]
          return f
      print(make(KEY)(1))
  steps:
  - env: {API_TOKEN: SECRETtok1234567890}
    shell: jitwarm record -o m.yaml main.py && (grep -rah -o 'SECRET[a-z0-9]*' m.*; true)
    never_says: [SECRETtok1234567]
a-new-log-file-at-each-import:
  files:
    k.py: |
      import logging, time
      logging.basicConfig(filename=f"run-{time.time_ns()}.log")
      @njit
      def f(x): return x + 1
    main.py: |
      import k; k.f(1)
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && jitwarm check --stored m.yaml >&2 && ls run-*.log | wc -l
    prints: "1"
marker-touched-at-import:
  files:
    beat: ""
    k.py: |
      import pathlib
      pathlib.Path("beat").touch()
      @njit
      def f(x): return x + 1
    main.py: |
      import k; k.f(1)
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && touch -d @1000 beat && jitwarm warm -j1 m.yaml >&2 && stat -c %Y beat
    prints: "1000"
atexit-handler-that-writes-a-row:
  files:
    k.py: |
      import atexit
      @njit
      def f(x): return x + 1
      @atexit.register
      def flush():
          with open("rows.txt", "a") as file: file.write("job finished\n")
    main.py: |
      import k; k.f(1)
  steps:
  - shell: jitwarm record -o m.yaml main.py >&2 && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && jitwarm check --stored m.yaml >&2 && wc -l < rows.txt
    prints: "1"
workload-with-an-absolute-argument-after-a-move:
  files:
    a/d.txt: "1"
    a/main.py: |
      import sys
      print(njit(lambda x: x + 1)(int(open(sys.argv[1]).read())))
  steps:
  - shell: (cd a && jitwarm record --workload -o m.yaml main.py "$PWD/d.txt") >&2 && mv a b && cd b && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml >&2 && echo ok
    prints: ok
helper-that-saves-at-exit-is-named:
  files:
    metrics.py: |
      import atexit
      @atexit.register
      def flush(): open("rows.txt", "a").close()
    main.py: |
      import metrics; njit(lambda: 1)()
  steps:
  - shell: jitwarm record --require-all -o m.yaml main.py
    says: [metrics saves something at exit]
random-table-is-not-told-to-add-what-is-listed:
  files:
    k.py: |
      import numpy as np
      ZOBRIST = np.random.default_rng().integers(0, 2**62, 8)
      @njit
      def f(i): return ZOBRIST[i] ^ ZOBRIST[i]
    main.py: |
      import k; print(k.f(1))
  steps:
  - shell: jitwarm record -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm -j1 m.yaml && jitwarm check --stored m.yaml && cat m.yaml && (jitwarm run --manifest m.yaml --strict --no-compile main.py 2>&1 | tail -8)
    says: ["1 function with data in its key", has to be an argument]
    never_says: [Add to m.yaml]
twins-with-objects-of-their-own-need-a-workload:
  files:
    main.py: |
      def make():
          step = njit(lambda x: x + 1)
          return njit(lambda: step), step
      print([give() is step for give, step in (make(), make())])
  steps:
  - shell: jitwarm record --require-all -o recipes.yaml main.py
    status: 1
    says: [is made more than once, record --workload]
  - shell: jitwarm record --workload -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '[True, True]'
a-captured-function-that-a-script-variable-holds:
  files:
    main.py: |
      @njit
      def apply(f, x): return f(x)
      def make(c):
          @njit
          def g(x): return x * c
          return g
      for c in (2.0, 3.0):
          f = make(c)
          print(apply(f, 2.0))
  steps:
  - shell: jitwarm record -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml -j 1
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: "4.0\n6.0"
    warm: true
a-static-method-that-is-called-on-an-instance:
  files:
    k.py: |
      from numba import float64
      from numba.experimental import jitclass
      @jitclass([("s", float64)])
      class A:
          def __init__(self): self.s = 1.0
          @staticmethod
          def sq(x): return x * x
    main.py: |
      import k
      print(k.A().sq(2.0))
  steps:
  - shell: jitwarm record -o m.yaml main.py && rm -r "$JITWARM_STORE" && jitwarm warm m.yaml -j 1
  - shell: jitwarm run --manifest m.yaml --strict --no-compile main.py
    prints: '4.0'
    warm: true
named-tuple-defined-in-a-function:
  files:
    main.py: |
      from collections import namedtuple
      @njit
      def f(t): return t.a
      def main():
          L = namedtuple("L", ["a", "b"])
          print(f(L(1, 2.)))
      main()
  steps:
  - {cycle: true, prints: "1"}

module-imported-during-a-compile-is-not-warmed-with-its-flags:
  files:
    late.py: |
      @njit
      def ratio(x, y): return x / y
    m.yaml: |
      version: 1
      functions:
        - {function: "late:ratio", signatures: ["(float64, float64)"]}
    main.py: |
      from numba.extending import overload
      def one(): pass
      @overload(one)
      def _():
          import late
          return lambda: 1
      njit(error_model="numpy")(lambda: one())()
      import late
      try:
          print(late.ratio(1.0, 0.0))
      except ZeroDivisionError:
          print("raised")
  steps:
  - shell: jitwarm warm -j 1 m.yaml
  - {shell: "jitwarm run --manifest m.yaml --strict --no-compile --ignore '__main__:*' main.py", prints: raised}
