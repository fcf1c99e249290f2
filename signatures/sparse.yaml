version: 1
libraries:
  sparse: "0.19.3"
functions:
  - function: sparse.numba_backend._common:_dot_coo_coo_type.<locals>._dot_coo_coo
    closure: {dtr: {dtype: float64}}
    options: {locals: {data_curr: {type: float64}}, nogil: true}
    signatures:
      - (UniTuple(int64, 2), int64[:, ::1], int64[:, ::1], float64[::1], float64[::1], int64[::1], int64[::1])
  - function: sparse.numba_backend._common:_dot_csr_csr_type.<locals>._dot_csr_csr
    closure: {dtr: {dtype: float64}}
    options: {locals: {data_curr: {type: float64}}, nogil: true}
    signatures:
      - (UniTuple(int64, 2), float64[::1], float64[::1], int64[::1], int64[::1], int64[::1], int64[::1])
  - function: sparse.numba_backend._common:nan_check
    signatures:
      - (Tuple((float64, float64[::1])),)
  - function: sparse.numba_backend._compressed.compressed:_validate_gcxs_arrays
    signatures:
      - (int64[::1], float64[::1], int64[::1], int64[::1])
  - function: sparse.numba_backend._compressed.convert:_c_ordering
    signatures:
      - (int64[::1], int64[::1], int64[::1], int64[::1], int64[::1])
  - function: sparse.numba_backend._compressed.convert:uncompress_dimension
    signatures:
      - (int64[::1],)
  - function: sparse.numba_backend._coo.core:_calc_counts_invidx
    signatures:
      - (int64[::1],)
  - function: sparse.numba_backend._coo.core:_validate_coo_coords
    signatures:
      - (int64[:, ::1], int64[::1])
  - function: sparse.numba_backend._coo.indexing:_compute_mask
    signatures:
      - (int64[::1, :], int64[:, ::1])
  - function: sparse.numba_backend._umath:_match_arrays
    signatures:
      - (int64[::1], int64[::1])
  - function: sparse.numba_backend._utils:algA
    signatures:
      - (int64, int64, npy_rng)
