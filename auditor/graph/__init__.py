"""Load, normalise, analyse and rewrite ONNX graphs. Nothing here runs one."""
