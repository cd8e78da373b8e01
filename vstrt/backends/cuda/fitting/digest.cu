// Whether a result is, bit for bit, what it was before. Each thread hashes its share of the values into sums[thread].
#include "common.cuh"

extern "C" __global__ void digest(
    const unsigned* __restrict__ values, Index count, int threads, unsigned* sums, int is_first, int* differs
) {
    int thread = blockIdx.x * 256 + threadIdx.y * 32 + threadIdx.x;
    unsigned sum = 0;
    for (Index at = thread; at < count; at += threads) sum = sum * 2654435761u + values[at];
    if (is_first) sums[thread] = sum;
    else if (sums[thread] != sum) *differs = 1;
}
