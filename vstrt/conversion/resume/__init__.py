"""Conversions in segments: the journal, segment files and the cluster. Private."""
