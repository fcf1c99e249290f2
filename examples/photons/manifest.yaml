version: 1
functions:
  - function: photons:trace_on_cpu
    signatures: &slab
      - (ref(photons:PHOTON)[::1], float64)
  - function: photons:trace_on_gpu
    signatures: *slab
