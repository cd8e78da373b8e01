#pragma once

enum Padding { ZEROS, REFLECT, EDGE };

// Which of `length` pixels stands for pixel i. With ZEROS it may be none of them.
template <Padding PADDING> __device__ inline int padded(int i, int length) {
    if (PADDING == REFLECT) i = i < 0 ? -i : min(i, 2 * length - 2 - i);
    return PADDING == ZEROS ? i : i < 0 ? 0 : min(i, length - 1);
}
