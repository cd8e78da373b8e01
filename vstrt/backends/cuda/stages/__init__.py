"""`vstrt.stages` on the GPU. A fix's module has its name, and a function `attach` or `around`."""
