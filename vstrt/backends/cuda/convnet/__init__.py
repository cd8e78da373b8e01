"""Runs a lowered program on our own kernels. Private."""
