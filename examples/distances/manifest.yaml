version: 1
functions:
  - function: distances.cpu:distance_matrix
    signatures: &matrix
      - (T[:, ::1], T[:, ::1])
    for: &floats {T: [float32, float64]}
  - function: distances.cpu:wasserstein
    signatures: &samples
      - (T[:, ::1], T[:, ::1], T[::1])
    for: *floats
  - function: distances.gpu:distance_matrix
    signatures: *matrix
    for: *floats
  - factory: distances.gpu:make_wasserstein
    args: [32]
    signatures: *samples
    for: *floats
  - factory: distances.gpu:make_wasserstein
    args: [128]
    signatures: *samples
    for: *floats
