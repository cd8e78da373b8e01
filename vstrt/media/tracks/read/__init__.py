"""Surveys a file's tracks, and reads them again for a writer. Private."""
