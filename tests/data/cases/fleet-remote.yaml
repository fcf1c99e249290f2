# Sources and remotes with real code. tests/store has each kind of fault, with made-up entries.
the-default-store-is-private:
  files:
    main.py: |
      print(njit(lambda: 1)())
  steps:
  - shell: unset JITWARM_STORE; umask 022; XDG_CACHE_HOME=$PWD/cache jitwarm run main.py >&2 && stat -c %a cache/jitwarm
    prints: '700'
only-signed-code-loads-from-an-open-place:
  needs: [fsspec]
  files: &project
    k.py: |
      @njit
      def g(x): return x * 2
      @njit
      def f(x): return g(x) + 1
    m.yaml: |
      version: 1
      functions: [{function: "k:f", signatures: ["(int64,)"]}]
    main.py: |
      import k
      print(k.f(1))
  steps:
  - shell: JITWARM_SECRET=s jitwarm warm m.yaml -j 1 --store built --push remote && chmod -R a+rwX built remote
  - shell: jitwarm run --store off --from remote --from built --strict main.py
    status: 1
    says: [anyone can write]
  - shell: JITWARM_SECRET=s jitwarm run --store off --from built --strict main.py
    prints: '3'
    warm: true
  - shell: jitwarm run --store unsigned main.py && rm -r remote && mv unsigned remote
  - shell: JITWARM_SECRET=s jitwarm run --store off --from remote --strict main.py
    status: 1
    says: [not signed with this JITWARM_SECRET]
a-group-pushes-and-the-push-outlives-expiry:
  needs: [fsspec]
  files: *project
  steps:
  - shell: umask 022; install -d -m 2775 remote; jitwarm warm m.yaml -q -j 1 --push file://$PWD/remote && stat -c %a remote/packs
    prints: '2775'
  - shell: touch -d "29 days ago" remote/*/* remote/jitwarm.index
  - shell: jitwarm warm m.yaml --push file://$PWD/remote && find remote -type f -mtime +28 -delete
  - shell: jitwarm run --store off --from file://$PWD/remote --manifest m.yaml --strict --no-compile main.py
    prints: '3'
store-off-with-a-source-is-quiet:
  files: *project
  steps:
  - shell: mkdir empty && jitwarm run --store off --from empty main.py 2>&1
    prints: '3'
prune-keeps-what-a-manifest-needs:
  needs: [fsspec]
  files:
    k.py: |
      @njit
      def g(x): return x * 2
      @njit
      def f(x): return g(x) + 1
      @njit("int64(int64)")
      def eager(x): return x
      double = numba.vectorize(lambda x: 2 * x)
    m.yaml: |
      version: 1
      functions:
      - {function: "k:f", signatures: "(int64,)"}
      - {function: "k:eager"}
      - {function: "k:double", signatures: "(float64,)"}
    main.py: |
      import k
      print(k.f(1), k.eager(1), k.double(np.ones(1)))
  steps:
  - shell: jitwarm warm m.yaml -j 1 --push remote && cp k.py first && sed -i 's/+ 1/+ 2/' k.py
  - shell: jitwarm store prune remote --keep m.yaml
    status: 1
    says: [nothing was pruned, "k:f"]
  - shell: jitwarm warm m.yaml -j 1 --push remote && jitwarm store prune file://$PWD/remote --keep m.yaml
  - shell: jitwarm run --store off --from remote --manifest m.yaml --strict --no-compile main.py
    prints: 4 1 [2.]
    warm: true
  - shell: cp first k.py && jitwarm run --store off --from remote --strict main.py
    status: 1
    says: [k:f]
no-command-prints-a-password-or-a-query:
  needs: [fsspec]
  files:
    m.yaml: |
      version: 1
      functions: []
    main.py: ""
    commands: |
      store import $U
      store export $U
      store push $U
      store pull $U --json
      store prune $U --older-than 1d
      store prune x --keep $U
      store info $U
      store info --store $U
      $U
      warm $U --json
      warm m.yaml --push $U
      warm m.yaml --cpu $U
      run $U
      run --manifest $U main.py
      run --log $U main.py
      record -o $U main.py
      report $U
  steps:
  - env: {U: "unknown://bob:PW123@127.0.0.1:1//app?sig=QUERY123"}
    shell: mkdir -p $JITWARM_STORE; while read -r line; do eval "jitwarm $line" </dev/null; done <commands; JITWARM_MANIFEST=$U python main.py
    never_says: [PW123, QUERY123]
a-librarys-store-needs-no-signature:
  files:
    lib.py: |
      import jitwarm
      jitwarm.enable(store="shipped", only=["lib"])
      @njit
      def f(x): return x + 1
    main.py: |
      import lib
      print(lib.f(1))
  steps:
  - shell: unset JITWARM_STORE; python main.py
  - env: {JITWARM_SECRET: dummy}
    prints: '2'
    warm: true
