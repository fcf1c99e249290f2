version: 1
imports:
  - quantecon.game_theory.vertex_enumeration
  - quantecon.random.utilities
  - quantecon.util.numba
libraries:
  quantecon: "0.11.4"
functions:
  - function: quantecon.markov.core:_generate_sample_paths
    signatures:
      - (float64[:, ::1], int64[::1], float64[:, ::1], int64[:, ::1])
  - function: quantecon.markov.gth_solve:_gth_solve_jit
    signatures:
      - (float64[:, ::1], float64[::1])
  - function: quantecon.optimize.root_finding:brentq
    script: ../benchmarks/workloads/quantecon_markov.py
    signatures:
      - (ref(__main__:cubic), float64, float64, omitted, omitted, omitted, omitted, omitted)
