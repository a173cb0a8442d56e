# yaml-language-server: $schema=spec.schema.json
# Two gates on the bundled model, with K-SNAC at a second, stricter threshold.
version: 1
model: ../auditor/demo/resnet8.onnx
training_size: 60000
data:
  reference: {path: ../auditor/demo/reference.npz, samples: 1000}
  test: {path: ../auditor/demo/test.npz, samples: 500}
preprocess: {scale: 1/255, mean: [0.286], std: [0.353]}
checks:
  performance: {}
  coverage: {}
  rare: {check: coverage, k: 3}
  weights: {}
  capacity: {}
gates:
  - {metric: performance.accuracy, min: 0.85}
  - {id: finite-weights, metric: weights.non_finite, max: 0}
