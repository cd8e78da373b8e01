// Planes of SAMPLE, packed as in frames/format.py, to an image of WIDTH x HEIGHT.
// Chroma planes are CHROMA_W x CHROMA_H and start at bytes PLANE_1 and PLANE_2.
#include "common.cuh"

__device__ inline float sample(const char* plane, Index i) {
    float value = ((const SAMPLE*)plane)[i];
    return !PEAK && !is_finite(value) ? 0.f : value;
}

extern "C" __global__ void unpack(const char* __restrict__ frame, float* __restrict__ image, Affine to_rgb,
                                  Taps across, Taps down) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT) return;
    Index at = (Index)y * WIDTH + x, area = (Index)WIDTH * HEIGHT;
    if constexpr (RAW) {
        for (int c = 0; c < PLANES; c++) image[c * area + at] = sample(frame + c * (Index)PLANE_1, at) / (PEAK ? PEAK : 1);
    } else {
        float3 value = {sample(frame, at), 0.f, 0.f};
        if constexpr (PLANES == 3) {
            Index corner = (Index)down.first[y] * CHROMA_W + across.first[x];
            for (int j = 0; j < TAPS_Y; j++) {
                float u = 0, v = 0;
                for (int i = 0; i < TAPS_X; i++) {
                    float weight = across.weights[x * TAPS_X + i];
                    u += weight * sample(frame + PLANE_1, corner + j * CHROMA_W + i);
                    v += weight * sample(frame + PLANE_2, corner + j * CHROMA_W + i);
                }
                value.y += down.weights[y * TAPS_Y + j] * u;
                value.z += down.weights[y * TAPS_Y + j] * v;
            }
        }
        for (int c = 0; c < 3; c++) image[c * area + at] = to_rgb(c, value);
    }
}
