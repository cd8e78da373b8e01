// Every PTX instruction that the kernels use. All of them exist on sm_75, or have a form there.
// Halves are kept as bits, two to a word, so that no CUDA header is needed.
#pragma once

__device__ inline float2 widen(unsigned pair) {
    float2 v;
    asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(v.x), "=f"(v.y) : "r"(pair));
    return v;
}

__device__ inline unsigned narrow(float x, float y) {
    unsigned pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(x), "f"(y));
#else
    asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(pair) : "f"(x), "f"(y));
#endif
    return pair;
}

// a + (b - a) * share, on two halves at once.
__device__ inline unsigned mix_pair(unsigned a, unsigned b, unsigned share) {
    unsigned pair;
    asm("{.reg .b32 d; sub.f16x2 d, %2, %1; fma.rn.f16x2 %0, d, %3, %1;}"
        : "=r"(pair) : "r"(a), "r"(b), "r"(share));
    return pair;
}

// x < 0 ? x * slope : x, on two halves at once.
__device__ inline unsigned leaky_pair(unsigned x, unsigned slope) {
    unsigned below, scaled;
    asm("set.lt.u32.f16x2 %0, %2, %4; mul.f16x2 %1, %2, %3;" : "=&r"(below), "=r"(scaled) : "r"(x), "r"(slope), "r"(0));
    return (scaled & below) | (x & ~below);
}

// Copies 16 bytes to shared memory, or writes zeros there. From sm_80 on the thread does not wait for it.
__device__ inline void start_copy(uint4* shared, const uint4* source, bool exists) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((unsigned)__cvta_generic_to_shared(shared)), "l"(source), "r"(exists ? 16 : 0) : "memory");
#else
    *shared = exists ? *source : uint4{};
#endif
}

// Waits for this thread's own.
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// __syncthreads for one half of a block.
__device__ inline void meet_team(int team) { asm volatile("bar.sync %0, 128;" :: "r"(team + 1) : "memory"); }

// A warp loads a 16 x 16 matrix from shared memory. Lane i points at half i / 16 of row i % 16.
__device__ inline uint4 load_matrix(const uint4* row) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                 : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
    return a;
}

// sum (16 x 8, float) += a (16 x 16) * b (16 x 8), spread over a warp in the PTX fragment order.
__device__ inline void multiply_add(float4& sum, uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// The same with a sum of halves.
__device__ inline void multiply_add(uint2& sum, uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%6}, {%0, %1};"
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%4, %5}, {%7}, {%0, %1};"
#endif
        : "+r"(sum.x), "+r"(sum.y) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

__device__ inline unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
