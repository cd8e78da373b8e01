// An RGB picture of WIDTH x HEIGHT. With SHUFFLE 0 it is a plain image. Otherwise it is Compact's
// result, put together as it is read: `image` is SHUFFLE times smaller, and is added to
// `detail`, half[HEIGHT / SHUFFLE][DETAIL_W][DETAIL_CHANNELS], whose channels are [row][column][RGB0].
#pragma once
#include "common.cuh"

struct Picture {
    const float* __restrict__ image;
    const uint2* __restrict__ detail;

    __device__ float3 operator()(unsigned x, unsigned y) const {
        constexpr unsigned N = SHUFFLE ? SHUFFLE : 1;
        constexpr Index AREA = (Index)(WIDTH / N) * (HEIGHT / N);
        Index at = (Index)(y / N) * (WIDTH / N) + x / N;
        float3 rgb = {image[at], image[AREA + at], image[2 * AREA + at]};
        if constexpr (SHUFFLE) {
            uint2 bits = detail[((Index)(y / N) * DETAIL_W + x / N) * (DETAIL_CHANNELS / 4) + y % N * N + x % N];
            rgb = {rgb.x + widen(bits.x).x, rgb.y + widen(bits.x).y, rgb.z + widen(bits.y).x};
        }
        return rgb;
    }
};
