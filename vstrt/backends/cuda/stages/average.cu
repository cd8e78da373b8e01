// An image of three channels becomes the mean of itself and another.
#include "common.cuh"

extern "C" __global__ void average(float* __restrict__ image, const float* __restrict__ other, int width, int height) {
    int x = thread_x(), y = thread_y();
    if (x >= width || y >= height) return;
    Index at = (Index)y * width + x, area = (Index)width * height;
    float means[3];
    for (int c = 0; c < 3; c++) means[c] = (image[c * area + at] + other[c * area + at]) / 2;
    for (int c = 0; c < 3; c++) image[c * area + at] = means[c];
}
