"""The VapourSynth plugin. Private: the public names are those of `vstrt` itself."""
