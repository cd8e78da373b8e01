// The mean and deviation of each group of GROUP channels in a box of Chunk[height][width][CHUNKS].
// The order of the sums is fixed.
#include "common.cuh"

constexpr int AT_ONCE = 256 / CHUNKS;

// `totals` is float2[block][64]: for each channel, the sum and the sum of squares.
extern "C" __global__ void add_up(const Chunk* __restrict__ tensor, int width, Tile box, float2* __restrict__ totals) {
    __shared__ float2 all[AT_ONCE][8 * CHUNKS];
    int thread = threadIdx.y * 32 + threadIdx.x, pixels = box.width * box.height;
    if (thread < AT_ONCE * CHUNKS) {
        float2 sums[8] = {};
#pragma unroll 4
        for (int pixel = blockIdx.x * AT_ONCE + thread / CHUNKS; pixel < pixels; pixel += gridDim.x * AT_ONCE) {
            unsigned back = pixels - 1 - pixel, y = back / box.width;  // The last rows may still be in the cache.
            Chunk chunk = tensor[((Index)(box.top + y) * width + box.left + back - y * box.width) * CHUNKS + thread % CHUNKS];
            unsigned pairs[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
            for (int i = 0; i < 8; i++) {
                float value = i % 2 ? widen(pairs[i / 2]).y : widen(pairs[i / 2]).x;
                sums[i].x += value, sums[i].y += value * value;
            }
        }
        for (int i = 0; i < 8; i++) all[thread / CHUNKS][thread % CHUNKS * 8 + i] = sums[i];
    }
    __syncthreads();
    if (thread >= 8 * CHUNKS) return;
    float2 sum = {};
    for (int i = 0; i < AT_ONCE; i++) sum.x += all[i][thread].x, sum.y += all[i][thread].y;
    totals[blockIdx.x * 64 + thread] = sum;
}

// A block for each group.
extern "C" __global__ void conclude(const float2* __restrict__ totals, int blocks, int pixels, float epsilon,
                                    half* means, half* inverse_deviations) {
    __shared__ double sums[256], squares[256];
    int thread = threadIdx.y * 32 + threadIdx.x, first = blockIdx.x * GROUP;
    double sum = 0, square = 0, count = (double)pixels * GROUP;
    for (int i = thread; i < blocks * GROUP; i += 256) {
        float2 total = totals[i / GROUP * 64 + first + i % GROUP];
        sum += total.x, square += total.y;
    }
    sums[thread] = sum, squares[thread] = square;
    for (int apart = 128; apart; apart /= 2) {
        __syncthreads();
        if (thread < apart) sums[thread] += sums[thread + apart], squares[thread] += squares[thread + apart];
    }
    __syncthreads();
    if (int spare = gridDim.x * GROUP + thread; !first && spare < 8 * CHUNKS) means[spare] = inverse_deviations[spare] = half(0.f);
    if (thread >= GROUP) return;
    double mean = sums[0] / count;
    means[first + thread] = half(mean);
    inverse_deviations[first + thread] = half(1 / sqrtf(fmaxf(squares[0] / count - mean * mean, 0.f) + epsilon));
}
