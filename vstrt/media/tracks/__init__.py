"""All that a file has beside its main video: what it is, what becomes of it, and carrying it over. Private."""
