version: 1
functions:
  - function: windowstats.kernels:moving_max
    signatures:
      - (float32[::1], int64)
      - (float64[::1], int64)
  - function: windowstats.kernels:moving_mean
    signatures:
      - (float32[::1], int64)
      - (float64[::1], int64)
