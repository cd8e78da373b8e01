// Between images and an engine's tensors, TENSOR[channel][height][width]. The grid's z is the channel.
#include "common.cuh"

// Past the image's end the tile repeats the edge, or is zero.
extern "C" __global__ void cut(const float* __restrict__ image, int width, int height, TENSOR* __restrict__ tensor,
                               Tile tile, int repeat_edge) {
    if (thread_x() >= tile.width || thread_y() >= tile.height) return;
    int x = tile.left + thread_x(), y = tile.top + thread_y();
    float value = image[((Index)blockIdx.z * height + min(y, height - 1)) * width + min(x, width - 1)];
    tensor[tile.at(thread_x(), thread_y())] = TENSOR(repeat_edge || (x < width && y < height) ? value : 0.f);
}

extern "C" __global__ void fill(TENSOR* tensor, Tile tile, float value) {
    if (thread_x() < tile.width && thread_y() < tile.height) tensor[tile.at(thread_x(), thread_y())] = TENSOR(value);
}

// Adds a weighted tile to an image that began as zeros.
extern "C" __global__ void stitch(float* __restrict__ image, int width, int height, const TENSOR* __restrict__ tensor,
                                  Tile tile, const float* across, const float* down) {
    int x = tile.left + thread_x(), y = tile.top + thread_y();
    if (thread_x() >= tile.width || thread_y() >= tile.height || x >= width || y >= height) return;
    float weight = across[thread_x()] * down[thread_y()];
    if (weight != 0) image[((Index)blockIdx.z * height + y) * width + x] += weight * tensor[tile.at(thread_x(), thread_y())];
}
