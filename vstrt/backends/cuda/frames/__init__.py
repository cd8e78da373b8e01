"""Frames to and from RGB, on the GPU. Private."""
