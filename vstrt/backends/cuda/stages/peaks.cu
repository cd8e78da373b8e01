// vstrt/stages/peaks.py, in place, on a picture that was made of an image of `width` x `height`.
#include "picture.cuh"

__device__ inline int nearest(int i, int count) { return i < 0 ? 0 : min(i, count - 1); }

extern "C" __global__ void cap_peaks(Picture picture, const float* __restrict__ source, int width, int height, int across,
                                     int down, float3 weights, float margin) {
    int x = thread_x(), y = thread_y();
    if (x >= WIDTH || y >= HEIGHT) return;
    auto luma = [&](float3 rgb) { return weights.x * rgb.x + weights.y * rgb.y + weights.z * rgb.z; };
    auto given = [&](int i, int j) {
        const float* at = source + (Index)nearest(j, height) * width + nearest(i, width);
        return float3{at[0], at[(Index)width * height], at[2 * (Index)width * height]};
    };
    int left = (2 * x + 1) * (Index)width / (2 * WIDTH), top = (2 * y + 1) * (Index)height / (2 * HEIGHT);
    float3 made = picture(x, y), cap = given(left, top);
    // An overflow must stay, to be found.
    if (!is_finite(luma(made)) || fmaxf(made.x - cap.x, fmaxf(made.y - cap.y, made.z - cap.z)) <= margin) return;
    float brightest = luma(cap);
    for (int j = top - down; j <= top + down; j++)
        for (int i = left - across; i <= left + across; i++) {
            float3 near = given(i, j);
            cap = {fmaxf(cap.x, near.x), fmaxf(cap.y, near.y), fmaxf(cap.z, near.z)}, brightest = fmaxf(brightest, luma(near));
        }
    made = {fminf(made.x, cap.x + margin), fminf(made.y, cap.y + margin), fminf(made.z, cap.z + margin)};
    float excess = fmaxf(luma(made) - brightest - margin, 0.f);
    picture.set(0, x, y, made.x - excess), picture.set(1, x, y, made.y - excess), picture.set(2, x, y, made.z - excess);
}
