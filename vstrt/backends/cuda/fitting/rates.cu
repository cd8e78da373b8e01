// Nothing but multiplications in FP16, eight at a time, to find how many a card can do.
#include "common.cuh"

extern "C" __global__ void tensor_cores(int turns, unsigned* result) {
    unsigned x = narrow(threadIdx.x / 99.f, -.3f);
    uint2 sums[8];
    for (int i = 0; i < 8; i++) sums[i] = {x + i, x};
    for (int turn = 0; turn < turns; turn++)
        for (uint2& sum : sums) multiply_add(sum, uint4{x, x, x, x}, uint2{x, x});
    for (uint2 sum : sums)
        if (sum.x == sum.y + 1) *result = sum.x;  // Without it the compiler would drop the work.
}

extern "C" __global__ void plain_cores(int turns, unsigned* result) {
    unsigned x = narrow(threadIdx.x / 99.f, -.3f), sums[8];
    for (int i = 0; i < 8; i++) sums[i] = x + i;
    for (int turn = 0; turn < turns; turn++)
        for (unsigned& sum : sums) sum = fma_pair(sum, x, x);
    for (unsigned sum : sums)
        if (sum == 1) *result = sum;
}
