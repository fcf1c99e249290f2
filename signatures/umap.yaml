version: 1
imports:
  - pynndescent.distances
  - pynndescent.rp_trees
  - pynndescent.utils
  - umap.label_prop
  - umap.layouts
  - umap.utils
libraries:
  pynndescent: "0.8.0"
  umap-learn: "0.6.1"
functions:
  - function: pynndescent.hybrid_forest:_dense_local_subtrees
    signatures:
      - (float32[:, ::1], int32[:, ::1], uint8[:, ::1], int64[::1], int64[::1], int64[::1], uint64[::1], int64[::1], int64, int64, boolean)
  - function: pynndescent.hybrid_forest:_leaves_to_array
    signatures:
      - (int32[:, ::1], uint8[:, ::1])
  - function: pynndescent.hybrid_forest:_root_seeds
    signatures:
      - (uint64, int64)
  - function: pynndescent.hybrid_forest:_set_assignments
    signatures:
      - (int32[:, ::1], int32[:, ::1], int64[::1], int64[::1], int64[::1], int32[::1])
  - function: pynndescent.pynndescent_:nn_descent_squared_euclidean
    signatures:
      - (float32[:, ::1], int64, int64[::1], int64, int64, float64, Tuple((int32[:, ::1], float32[:, ::1], uint8[:, ::1])), boolean, int32[:, ::1], boolean, boolean, int64, int64)
  - function: umap.layouts:_nb_optimize_layout_euclidean_single_epoch
    signatures:
      - (float32[:, ::1], float32[:, ::1], int32[::1], int32[::1], int64, float64[::1], float64, float64, int64[:, ::1], float64, int64, boolean, float64, float64[::1], float64[::1], float64[::1], int64, boolean, float32[::1], float32[::1], int64, int64, int64, int64, float32[::1], float32[::1], int64)
  - function: umap.umap_:_all_rows_finite
    signatures:
      - (float32[:, ::1],)
  - function: umap.umap_:_smooth_knn_dist_bisection
    signatures:
      - (float32[:, ::1], float64, int64, float64, float64)
  - function: umap.umap_:compute_membership_strengths
    signatures:
      - (int32[:, ::1], float32[:, ::1], float32[::1], float32[::1], boolean, omitted)
  - function: umap.utils:make_epochs_per_sample
    after:
      - umap.umap_:_smooth_knn_dist_bisection
    signatures:
      - (float32[::1], int64)
