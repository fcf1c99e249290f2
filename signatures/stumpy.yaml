version: 1
libraries:
  stumpy: "1.14.1"
functions:
  - function: stumpy.core:_rolling_isconstant
    signatures:
      - (float64[::1], int64)
  - function: stumpy.core:_rolling_nanstd_1d
    signatures:
      - (float64[::1], int64)
  - function: stumpy.stump:_stump
    signatures:
      - (float64[::1], float64[::1], int64, float64[::1], float64[::1], float64[::1], float64[::1], float64[::1], float64[::1], boolean[::1], boolean[::1], boolean[::1], boolean[::1], int64[::1], boolean, int64)
