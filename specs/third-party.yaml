# yaml-language-server: $schema=spec.schema.json
# A first look at a model that somebody else trained. All you have is the ONNX file, its documented
# preprocessing and some labelled data of your own. There are no gates, so the verdict is `ungated`.
version: 1
name: third-party
model: ../auditor/demo/resnet8.onnx     # stands in for the supplier's file
data:
  # The training data is not available, so data like it serves as the reference.
  reference: {path: ../auditor/demo/reference.npz, samples: 300}
  test: {path: ../auditor/demo/test.npz, samples: 300}
preprocess:
  scale: 1/255
  mean: [0.286]
  std: [0.353]
  class_names: [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
input_range: [0, 1]
# The samples are small so that the example is quick. Raise them to narrow the intervals.
checks:
  weights: {}                           # is the file sound?
  performance: {}                       # does the claimed accuracy hold on your data?
  coverage: {}                          # how much of the network did that test exercise?
  corruption: {samples: 20}             # what do noise and blur cost?
  attack: {epsilon: 8/255, samples: 4}  # and a deliberate change?
