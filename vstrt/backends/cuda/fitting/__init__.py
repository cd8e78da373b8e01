"""Choosing a model's form, precision and tiles, and checking them. Private."""
