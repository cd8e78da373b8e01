// The Input of a stack that reads an RGB image of WIDTH x HEIGHT, as one chunk: R, G, B and zeros.
// Past the image it is zero.
#pragma once
#include "common.cuh"

struct Input {
    const float* __restrict__ image;

    __device__ void operator()(int x, int y, Chunk* out) const {
        float rgb[3];
        for (int c = 0; c < 3; c++) {
            rgb[c] = x < WIDTH && y < HEIGHT ? image[((Index)c * HEIGHT + y) * WIDTH + x] : 0.f;
            if (CLAMP) rgb[c] = clamp(rgb[c], 0.f, 1.f);
        }
        out[0] = {narrow(rgb[0], rgb[1]), narrow(rgb[2], 0.f), 0u, 0u};
    }
};
