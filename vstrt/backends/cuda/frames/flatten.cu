// A Picture to a plain image.
#include "picture.cuh"

extern "C" __global__ void flatten(Picture picture, float* __restrict__ image) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT) return;
    for (int c = 0; c < CHANNELS; c++) image[((Index)c * HEIGHT + y) * WIDTH + x] = picture(c, x, y);
}

// Adds the picture, a weighted tile at (left, top), to an image that began as zeros.
extern "C" __global__ void blend(Picture picture, float* __restrict__ image, int width, int height, int left, int top,
                                 const float* across, const float* down) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT || left + x >= width || top + y >= height) return;
    float weight = across[x] * down[y];
    if (weight == 0) return;
    for (int c = 0; c < CHANNELS; c++) image[((Index)c * height + top + y) * width + left + x] += weight * picture(c, x, y);
}
