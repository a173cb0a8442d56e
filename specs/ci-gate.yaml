# yaml-language-server: $schema=spec.schema.json
# A release gate: `auditor run specs/ci-gate.yaml` exits with 0, 1 or 2. See docs/gates.md.
version: 1
model: ../auditor/demo/resnet8.onnx
data:
  test: ../auditor/demo/test.npz
preprocess:
  scale: 1/255
  mean: [0.286]
  std: [0.353]
  class_names: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
checks:
  performance: {}
  weights: {}
gates:
  - {id: finite-weights, metric: weights.non_finite, max: 0}
  # The interval's lower end must reach the limit, so a lucky test set cannot pass.
  - {id: accuracy, metric: performance.accuracy, min: 0.85, interval: true}
  - {id: coats, metric: performance.accuracy, slice: {class: coat}, min: 0.7}
  - {id: shirts, metric: performance.accuracy, slice: {class: shirt}, min: 0.85, warn: true}
  - {id: calibration, metric: performance.ece, max: 0.05, warn: true}
  # Once a release's report.json is kept, enable these and pass it with --baseline.
  # - {id: no-regression, metric: performance.accuracy, max_drop: 0.01}
  # - {id: stays-calibrated, metric: performance.ece, max_rise: 0.02}
waivers:
  - gate: shirts
    reason: Shirts are confused with T-shirts. More of them are being labelled.
    owner: Vision team
    expires: 2027-06-30
