// A Picture to a plain image.
#include "picture.cuh"

extern "C" __global__ void flatten(Picture picture, float* __restrict__ image) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT) return;
    constexpr Index AREA = (Index)WIDTH * HEIGHT;
    Index at = (Index)y * WIDTH + x;
    float3 rgb = picture(x, y);
    image[at] = rgb.x, image[AREA + at] = rgb.y, image[2 * AREA + at] = rgb.z;
}
