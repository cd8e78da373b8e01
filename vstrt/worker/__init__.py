"""The worker process and its supervisor. Private: the public names are those of `vstrt` itself."""
