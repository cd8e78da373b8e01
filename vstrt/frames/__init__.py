"""Formats, colour, time and cuts. Private: the public names are those of `vstrt` itself."""
