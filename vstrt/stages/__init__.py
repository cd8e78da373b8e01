"""Stages, tiles and limits. Private: the public names are those of `vstrt` itself."""
