version: 1
functions:
  - function: smoothing:moving_average
    signatures:
      - (float64[::1], int64)
