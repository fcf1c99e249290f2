"""Everything that reads the stream of compiles and loads. Nothing here imports Numba until Numba compiles."""
