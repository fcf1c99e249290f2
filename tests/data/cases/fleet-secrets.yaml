# Text that is not in the source. tests/monitor/test_secrets.py searches every output.
secret-not-shown-at-a-miss:
  files:
    main.py: |
      import os, collections
      CFG = collections.namedtuple("Cfg", "scale token")(2.0, os.environ["TOKEN"])
      @njit
      def f(x): return x * CFG.scale
      print(f(1.0))
  steps:
  - shell: TOKEN=sk-OLD jitwarm run main.py
  - shell: TOKEN=sk-NEW jitwarm run --strict main.py; true
    never_says:
    - sk-OLD
    - sk-NEW
a-manifests-text-stays-out-of-bundles:
  files:
    m.yaml: |
      functions: [{function: "k:make.<locals>.f", closure: {word: fromafile}, signatures: ["()"]}]
    k.py: |
      def make(word):
          def f(): return 1 if word is None else 2
  steps:
  - shell: jitwarm run --manifest m.yaml -c pass && grep -rl "local outline" "$JITWARM_STORE" && jitwarm store export b && ! grep -e outline -e fromafile b
a-literal-from-the-source-and-one-from-a-variable:
  files:
    k.py: |
      @njit
      def f(t): return len(numba.literally(t))
    main.py: |
      import k, os; print(k.f("abc"), k.f(os.environ["TOKEN"]))
  steps:
  - env: {TOKEN: sk-123456}
    shell: jitwarm record -o m.yaml main.py && jitwarm check --stored m.yaml
    never_says: [sk-123456]
