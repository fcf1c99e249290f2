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
