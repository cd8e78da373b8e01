// What all kernels share. Blocks are 32 x 8 threads, but for convnet/. An "image" is float[channel][height][width].
#pragma once
#include "intrinsics.cuh"

typedef uint4 Chunk;  // eight channels of one pixel, as halves
typedef unsigned long long Index;

// The values of the defines that are a `Size`; see nvrtc.py.
__constant__ long long sizes[16];

struct half {
    unsigned short bits;
    __device__ explicit half(float x) : bits(narrow(x, 0.f)) {}
    __device__ operator float() const { return widen(bits).x; }
};

__device__ inline int thread_x() { return blockIdx.x * 32 + threadIdx.x; }
__device__ inline int thread_y() { return blockIdx.y * 8 + threadIdx.y; }
__device__ inline float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
__device__ inline bool is_finite(float x) { return fabsf(x) <= 3.4e38f; }

// A part of an image, as a tensor whose channel is the grid's z.
struct Tile {
    int left, top, width, height;
    __device__ Index at(int x, int y) const { return ((Index)blockIdx.z * height + y) * width + x; }
};

// A table from frames/resample.py: sample i is the sum over k of weights[i][k] * source[first[i] + k].
struct Taps {
    const int* first;
    const float* weights;
};

// out = matrix * in + offset, with each row's offset in w.
struct Affine {
    float rows[3][4];
    __device__ float operator()(int i, float3 v) const {
        return rows[i][0] * v.x + rows[i][1] * v.y + rows[i][2] * v.z + rows[i][3];
    }
};
