// A picture of WIDTH x HEIGHT and CHANNELS. With ZOOM 0 it is a plain image. Otherwise it is a lowered network's result,
// shuffled as it is read: half[rows][SQUARES_W][SQUARE_HALVES], where each square is [ZOOM][ZOOM][CHANNELS], and the
// picture starts at pixel (LEFT, TOP).
#pragma once
#include "common.cuh"

struct Picture {
    const void* __restrict__ values;

    __device__ float operator()(int c, unsigned x, unsigned y) const {
        if constexpr (!ZOOM) return ((const float*)values)[((Index)c * HEIGHT + y) * WIDTH + x];
        constexpr unsigned N = ZOOM ? ZOOM : 1;
        x += LEFT, y += TOP;
        const half* square = (const half*)values + ((Index)(y / N) * SQUARES_W + x / N) * SQUARE_HALVES;
        return (square + (y % N * N + x % N) * CHANNELS)[c];
    }
    __device__ float3 operator()(unsigned x, unsigned y) const { return {(*this)(0, x, y), (*this)(1, x, y), (*this)(2, x, y)}; }
};
