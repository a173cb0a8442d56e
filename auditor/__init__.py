"""Audit a neural network from its ONNX file alone."""
