// An Input gives the CHUNKS chunks of any pixel of a convolution stack's IN_W x IN_H input.
// This one reads them from Chunk[IN_H][IN_W][CHUNKS].
#pragma once
#include "common.cuh"
#define INPUT_IS_TENSOR

struct Input {
    const Chunk* __restrict__ tensor;
    __device__ Chunk chunk(int x, int y, int c) const { return tensor[((Index)y * IN_W + x) * CHUNKS + c]; }
};
