// Whole-image steps. The grid's z is the channel.
#include "common.cuh"

__device__ inline Index at(int channel, int x, int y, int width, int height) {
    return ((Index)channel * height + y) * width + x;
}

// Resamples rows (`across` 1) or columns (0). The source is `length` long on that axis.
extern "C" __global__ void resample(const float* __restrict__ source, float* __restrict__ target, int width,
                                    int height, int length, int across, Taps taps, int count) {
    int x = thread_x(), y = thread_y(), c = blockIdx.z, i = across ? x : y;
    if (x >= width || y >= height) return;
    source += across ? at(c, taps.first[i], y, length, height) : at(c, x, taps.first[i], width, length);
    float sum = 0;
    for (int k = 0; k < count; k++) sum += taps.weights[i * count + k] * source[(Index)k * (across ? 1 : width)];
    target[at(c, x, y, width, height)] = sum;
}

// With `replace` 0, takes the luma of `rgb`. With 1, moves `rgb` along the gray axis until it has that luma.
extern "C" __global__ void exchange_luma(float* rgb, float* luma, int width, int height, float3 weights, int replace) {
    int x = thread_x(), y = thread_y();
    if (x >= width || y >= height) return;
    Index i = at(0, x, y, width, height), area = (Index)width * height;
    float own = weights.x * rgb[i] + weights.y * rgb[area + i] + weights.z * rgb[2 * area + i];
    if (!replace) luma[i] = own;
    else for (int c = 0; c < 3; c++) rgb[c * area + i] += luma[i] - own;
}

extern "C" __global__ void check_finite(const float* __restrict__ image, int width, int height, int* overflowed) {
    int x = thread_x(), y = thread_y();
    if (x < width && y < height && !is_finite(image[at(blockIdx.z, x, y, width, height)])) *overflowed = 1;
}
