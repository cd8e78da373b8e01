"""The CUDA driver and NVRTC. Private."""
