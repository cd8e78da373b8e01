// What the epilogues of chain.cu and gemm.cu share. They work on two channels at once, as a pair of halves.
#pragma once
#include "common.cuh"

// A lane's part of a matrix of sums is two channels of an upper and of a lower row. A SUM is FP16 if the network
// bears that, since GeForce cards make FP32 ones at half the rate.
__device__ inline void set(uint2& sum, unsigned both) { sum = {both, both}; }
__device__ inline void set(float4& sum, unsigned both) { sum = {widen(both).x, widen(both).y, widen(both).x, widen(both).y}; }
__device__ inline unsigned pair(uint2 sum, bool lower) { return lower ? sum.y : sum.x; }
__device__ inline unsigned pair(float4 sum, bool lower) { return lower ? narrow(sum.z, sum.w) : narrow(sum.x, sum.y); }

// A function of one or two floats.
template <class Function> __device__ inline unsigned scalar_pair(Function function, unsigned x, unsigned y = 0) {
    return narrow(function(widen(x).x, widen(y).x), function(widen(x).y, widen(y).y));
}

// Mish's tanh(softplus(x)) is p + p * p * s / (1 + s * s), where p is sigmoid(x) and s is 1 - p.
// A cubic in s stands for the division, to within 0.0001 of the result.
__device__ inline unsigned tanh_softplus_pair(unsigned x) {
    auto both = [](float value) { return narrow(value, value); };
    unsigned t = tanh_pair(mul_pair(x, both(.5f))), p = fma_pair(t, both(.5f), both(.5f)), s = fma_pair(t, both(-.5f), both(.5f));
    unsigned r = fma_pair(fma_pair(fma_pair(both(.6507f), s, both(-1.1346f)), s, both(.003535f)), s, both(1.00078f));
    return fma_pair(mul_pair(mul_pair(p, p), s), r, p);
}

// With zeros in place of the channels that only fill a tensor's last chunk.
__device__ inline unsigned without_spare(unsigned x, int channel, int channels) {
    return channel >= channels ? 0 : channel + 1 == channels ? x & 0xffff : x;
}
