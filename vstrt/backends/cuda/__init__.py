"""TensorRT and our kernels. Private: the public names are those of `vstrt` itself."""
