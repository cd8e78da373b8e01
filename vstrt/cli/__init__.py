"""The commands. Private: the public names are those of `vstrt` itself."""
