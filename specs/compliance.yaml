# yaml-language-server: $schema=spec.schema.json
# Evidence for an assessor. The use and the limits are stated before the test, and the report holds
# their digest. `auditor verify reports/compliance/report.json` checks it against the files.
version: 1
intended_use: >-
  Suggests one of ten categories for a greyscale catalogue photo of a single garment on a plain
  background. Staff confirm each suggestion. It is not for photos taken by customers.
rationale: >-
  These limits are an illustration. Yours should come from your risk assessment, and be fixed before
  the model is tested.
model: ../auditor/demo/resnet8.onnx
seed: 0
training_size: 60000
data:
  reference: {path: ../auditor/demo/reference.npz, samples: 300}
  test: {path: ../auditor/demo/test.npz, samples: 500}
preprocess:
  scale: 1/255
  mean: [0.286]
  std: [0.353]
  class_names: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
input_range: [0, 1]
# The samples are small so that the example is quick. Raise them to narrow the intervals.
checks:
  performance: {}
  weights: {}
  coverage: {}
  shift: {}
  corruption: {samples: 20}
  attack: {epsilon: 2/255, samples: 4}
gates:
  - id: accuracy
    metric: performance.accuracy
    min: 0.85
    interval: true
    rationale: Below 85%, correcting suggestions takes longer than sorting without them.
  - id: every-class
    metric: performance.worst_class_accuracy
    min: 0.6
    rationale: No category may be served much worse than the average suggests.
  - id: calibration
    metric: performance.ece
    max: 0.05
    rationale: Staff see the confidence, and use it to decide what to check closely.
  - id: finite-weights
    metric: weights.non_finite
    max: 0
    rationale: A weight that is not finite means a damaged export.
