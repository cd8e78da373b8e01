"""The fixes of `vstrt.stages` on the GPU. Each module has its fix's name, and a function `attach` or `around`."""
