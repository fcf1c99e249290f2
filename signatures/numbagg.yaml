version: 1
libraries:
  numbagg: "0.9.6"
functions:
  - function: numbagg.funcs:nanstd
    capture: numbagg.captured/numbagg-funcs-nanstd-10cf15341d.capture
    signatures:
      - (array(float32, 1d, A), int32, array(float32, 1d, A))
      - (array(float64, 1d, A), int64, array(float64, 1d, A))
  - function: numbagg.grouped:group_nanmean
    capture: numbagg.captured/numbagg-grouped-group_nanmean-550b43ad56.capture
    signatures:
      - (array(float64, 1d, A), array(int64, 1d, A), array(float64, 1d, A))
  - function: numbagg.moving:move_mean
    capture: numbagg.captured/numbagg-moving-move_mean-0bd665811b.capture
    signatures:
      - (array(float32, 1d, A), int64, int64, array(float32, 1d, A))
      - (array(float64, 1d, A), int64, int64, array(float64, 1d, A))
