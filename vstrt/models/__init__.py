"""Checkpoints and ONNX graphs. Private: the public names are those of `vstrt` itself."""
