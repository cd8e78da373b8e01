"""Converts a folder, or several files, into a folder."""
