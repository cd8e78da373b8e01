// vstrt/stages/strength.py, in place, on a picture that was made of an image of `width` x `height`.
#include "picture.cuh"

extern "C" __global__ void weaken(Picture picture, const float* __restrict__ source, int width, int height, Taps across,
                                  Taps down, float share) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT) return;
    for (int c = 0; c < 3; c++) {
        const float* corner = source + ((Index)c * height + down.first[y]) * width + across.first[x];
        float plain = 0;
        for (int j = 0; j < TAPS_Y; j++) {
            float row = 0;
            for (int i = 0; i < TAPS_X; i++) row += across.weights[x * TAPS_X + i] * corner[j * width + i];
            plain += down.weights[y * TAPS_Y + j] * row;
        }
        picture.set(c, x, y, plain + share * (picture(c, x, y) - plain));
    }
}
