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

// More on two halves at once. NaN stays NaN, so that an overflow shows in the result.
#define ON_PAIRS(name, instruction)                                        \
    __device__ inline unsigned name(unsigned a, unsigned b) {              \
        unsigned pair;                                                     \
        asm(instruction : "=r"(pair) : "r"(a), "r"(b));                    \
        return pair;                                                       \
    }
ON_PAIRS(add_pair, "add.rn.f16x2 %0, %1, %2;")
ON_PAIRS(sub_pair, "sub.rn.f16x2 %0, %1, %2;")
ON_PAIRS(mul_pair, "mul.rn.f16x2 %0, %1, %2;")
#if __CUDA_ARCH__ >= 800
ON_PAIRS(max_pair, "max.NaN.f16x2 %0, %1, %2;")
ON_PAIRS(min_pair, "min.NaN.f16x2 %0, %1, %2;")
#else
ON_PAIRS(max_pair, "{.reg .b32 m; set.lt.u32.f16x2 m, %1, %2; lop3.b32 %0, m, %2, %1, 0xca;}")
ON_PAIRS(min_pair, "{.reg .b32 m; set.gt.u32.f16x2 m, %1, %2; lop3.b32 %0, m, %2, %1, 0xca;}")
#endif

__device__ inline unsigned fma_pair(unsigned a, unsigned b, unsigned c) {
    unsigned pair;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
    return pair;
}

// The same, held between 0 and 1.
__device__ inline unsigned saturated_fma_pair(unsigned a, unsigned b, unsigned c) {
    unsigned pair;
    asm("fma.rn.sat.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
    return pair;
}

// It costs nothing: the instruction that takes it ignores the signs.
__device__ inline unsigned abs_pair(unsigned x) {
    unsigned pair;
    asm("abs.f16x2 %0, %1;" : "=r"(pair) : "r"(x));
    return pair;
}

__device__ inline unsigned tanh_pair(unsigned x) {
    unsigned pair;
    asm("tanh.approx.f16x2 %0, %1;" : "=r"(pair) : "r"(x));
    return pair;
}

__device__ inline float quick_sqrt(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// If `wanted`, copies 16 bytes to shared memory, or writes zeros there. From sm_80 on the thread does not wait for it.
// A bit of a mask is tested in one instruction if it is passed as it is, and in three as a bool.
__device__ inline void start_copy(uint4* shared, const uint4* source, bool exists, unsigned wanted) {
#if __CUDA_ARCH__ >= 800
    asm volatile("{.reg .pred p, z; setp.ne.b32 p, %3, 0; setp.eq.b32 z, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16, z;}"
                 :: "r"((unsigned)__cvta_generic_to_shared(shared)), "l"(source), "r"((int)exists), "r"(wanted));
#else
    if (wanted) *shared = exists ? __ldg(source) : uint4{};
#endif
}

// Closes a group of this thread's copies.
__device__ inline void group_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest few.
template <int LATEST> __device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" :: "n"(LATEST) : "memory");
#endif
}

// From shared memory and to global memory, with no branch round them.
__device__ inline uint4 load_chunk(const uint4* shared, unsigned wanted) {
    uint4 v;
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];}"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"((unsigned)__cvta_generic_to_shared(shared)), "r"(wanted));
    return v;
}

__device__ inline void store_chunk(uint4* global, uint4 v, unsigned wanted) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4};}"
                 :: "l"(global), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(wanted));
}

__device__ inline void store_shared_word(unsigned* shared, unsigned v, bool wanted) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.shared.b32 [%0], %1;}"
                 :: "r"((unsigned)__cvta_generic_to_shared(shared)), "r"(v), "r"((int)wanted));
}

// The same number, but the compiler must keep it in a register, and cannot work it out anew in every turn of a loop.
__device__ inline int kept(int x) { return __shfl_sync(~0u, x, threadIdx.x); }

// One, two or four words of global memory, in one instruction. What is loaded must not change while the kernel runs.
template <int LENGTH> struct alignas(4 * LENGTH) Words { unsigned of[LENGTH]; };

template <int LENGTH> __device__ inline Words<LENGTH> load_words(const unsigned* global) {
    if constexpr (LENGTH == 1) return {__ldg(global)};
    if constexpr (LENGTH == 2) { uint2 v = __ldg((const uint2*)global); return {v.x, v.y}; }
    if constexpr (LENGTH == 4) { uint4 v = __ldg((const uint4*)global); return {v.x, v.y, v.z, v.w}; }
}

template <int LENGTH> __device__ inline void store_words(unsigned* global, Words<LENGTH> v, bool wanted) {
    if constexpr (LENGTH == 1)
        asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.b32 [%0], %1;}" :: "l"(global), "r"(v.of[0]), "r"((int)wanted));
    if constexpr (LENGTH == 2)
        asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p st.global.v2.b32 [%0], {%1, %2};}"
                     :: "l"(global), "r"(v.of[0]), "r"(v.of[1]), "r"((int)wanted));
    if constexpr (LENGTH == 4) store_chunk((uint4*)global, {v.of[0], v.of[1], v.of[2], v.of[3]}, wanted);
}

// The same address, but the compiler cannot take it apart, so constants added later cost nothing.
template <class T> __device__ inline T* pinned(T* global) {
    asm("" : "+l"(global));
    return global;
}

// For warps 4 * index to 4 * index + 3.
__device__ inline void barrier_of_four(int index) { asm volatile("bar.sync %0, 128;" :: "r"(2 + index) : "memory"); }

// __syncthreads for warps that may be in different code.
template <int THREADS> __device__ inline void barrier() { asm volatile("bar.sync 1, %0;" :: "n"(THREADS) : "memory"); }

__device__ inline void sync_warp() { __syncwarp(); }

// Asks for memory that will soon be read.
__device__ inline void prefetch(const void* global) { asm volatile("prefetch.global.L1 [%0];" :: "l"(global)); }

// threadIdx.y, in a way that tells the compiler that a warp's lanes agree.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.y, 0); }

// Over the four lanes that hold one row of a matrix.
__device__ inline float sum_of_quad(float x) {
    x += __shfl_xor_sync(~0u, x, 1);
    return x + __shfl_xor_sync(~0u, x, 2);
}

__device__ inline uint4* shared_chunks() {
    extern __shared__ uint4 chunks[];
    return chunks;
}

// Where those start, as a number that the compiler must keep.
__device__ inline unsigned shared_start() { return __shfl_sync(~0u, (unsigned)__cvta_generic_to_shared(shared_chunks()), 0); }

// What lies at such a number. The compiler cannot take the sum apart, so constants added later cost nothing.
__device__ inline uint4* shared_at(unsigned address) {
    asm("" : "+r"(address));
    return (uint4*)__cvta_shared_to_generic(address);
}

// A warp loads a 16 x 16 matrix from shared memory. Lane i points at half i / 16 of row i % 16.
__device__ inline uint4 load_matrix(const uint4* row) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                 : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
    return a;
}

// Four 8 x 8 matrices, each transposed. Lane i points at row i % 8 of matrix i / 8.
__device__ inline uint4 load_transposed_matrices(const uint4* row) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                 : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
    return a;
}

// Only the first of them.
__device__ inline unsigned load_transposed_matrix(const uint4* row) {
    unsigned a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(a) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
    return a;
}

// Only x and y: a 16 x 8 matrix. Lane i points at row i % 16.
__device__ inline uint4 load_half_matrix(const uint4* row) {
    uint4 a = {};
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a.x), "=r"(a.y) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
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

// The same for a (16 x 8) and b (8 x 8).
__device__ inline void multiply_add(uint2& sum, uint2 a, unsigned b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
        : "+r"(sum.x), "+r"(sum.y) : "r"(a.x), "r"(a.y), "r"(b));
}

__device__ inline void multiply_add(float4& sum, uint2 a, unsigned b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w) : "r"(a.x), "r"(a.y), "r"(b));
}

// sum (16 x 8, int) += a (16 x 16, unsigned bytes) * b (16 x 8, signed bytes).
__device__ inline void multiply_add(int4& sum, uint2 a, unsigned b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%4}, {%6}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%2, %3}, {%5}, {%6}, {%2, %3};"
#endif
        : "+r"(sum.x), "+r"(sum.y), "+r"(sum.z), "+r"(sum.w) : "r"(a.x), "r"(a.y), "r"(b));
}

// The same for a (16 x 32) and b (32 x 8).
__device__ inline void multiply_add(int4& sum, uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sum.x), "+r"(sum.y), "+r"(sum.z), "+r"(sum.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
    multiply_add(sum, uint2{a.x, a.y}, b.x);
    multiply_add(sum, uint2{a.z, a.w}, b.y);
#endif
}

__device__ inline unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
