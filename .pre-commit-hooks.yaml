- id: ptoas-check
  name: ptoas-check
  description: Finds illegal VMI kernels in PTOAS IR, PTODSL and TileLang.
  entry: ptoas-check check --force-exclude
  language: python
  files: \.(pto|mlir|py)$
  require_serial: true  # it spreads the files over the cores itself
