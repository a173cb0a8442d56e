"""Run graphs in onnxruntime. No other package imports it."""
