"""Inference, inside the worker. Private: the public names are those of `vstrt` itself."""
