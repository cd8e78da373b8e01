"""Files, through PyAV. Private: the public names are those of `vstrt` itself."""
