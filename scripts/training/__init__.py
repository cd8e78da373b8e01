"""Trains the built-in models on generated pictures. models/README.md gives the commands."""
