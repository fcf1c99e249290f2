version: 1
functions:
  - function: __main__:made
    capture: version-1.captured/__main__-made-efccef38ba.capture
    signatures:
      - (int64,)
