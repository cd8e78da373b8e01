// Stands in for device/intrinsics.cuh, so that a C++ compiler can run the kernels' own source.
// A block's threads are coroutines. The warp instructions follow the PTX manual's fragment layouts.
#pragma once
#include <ucontext.h>

#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __ldg(at) (*(at))
#define quick_sqrt __builtin_sqrtf
#define erff __builtin_erff
#define rsqrtf(x) (1 / __builtin_sqrtf(x))
#define __shared__ static
#define __launch_bounds__(...)
#define fminf __builtin_fminf
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define rintf __builtin_rintf
#define expf __builtin_expf
#define __expf __builtin_expf
#define __fdividef(a, b) ((a) / (b))
#define __logf __builtin_logf
#define sinf __builtin_sinf
#define cosf __builtin_cosf
#define sqrtf __builtin_sqrtf
#define sqrt __builtin_sqrt
constexpr int THREADS_AT_MOST = 1024;

struct alignas(8) float2 { float x, y; };
struct float3 { float x, y, z; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
static struct { unsigned x, y, z; } threadIdx, blockIdx, gridDim;
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T atomicMin(T* at, T value) { T old = *at; *at = min(old, value); return old; }
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __float2uint_rn(float x) { return x > 0 ? rintf(x) : 0; }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned picks) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= ((a | (unsigned long long)b << 32) >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

union Pair { unsigned bits; _Float16 of[2]; };
inline float2 widen(unsigned bits) { return {(float)Pair{bits}.of[0], (float)Pair{bits}.of[1]}; }
inline unsigned narrow(float x, float y) { Pair p; p.of[0] = x, p.of[1] = y; return p.bits; }
inline unsigned mix_pair(unsigned a, unsigned b, unsigned share) {
    float2 x = widen(a), y = widen(b), s = widen(share), d = widen(narrow(y.x - x.x, y.y - x.y));
    return narrow(d.x * s.x + x.x, d.y * s.y + x.y);
}
inline unsigned leaky_pair(unsigned bits, unsigned slope) {
    float2 v = widen(bits), s = widen(slope);
    return narrow(v.x < 0 ? v.x * s.x : v.x, v.y < 0 ? v.y * s.y : v.y);
}
#define ON_PAIRS(name, value)                                                 \
    inline unsigned name(unsigned first, unsigned second = 0, unsigned third = 0) { \
        auto of = [](float a, float b, float c) { return value; };            \
        float2 a = widen(first), b = widen(second), c = widen(third);         \
        return narrow(of(a.x, b.x, c.x), of(a.y, b.y, c.y));                  \
    }
ON_PAIRS(add_pair, a + b)
ON_PAIRS(sub_pair, a - b)
ON_PAIRS(mul_pair, a * b)
ON_PAIRS(fma_pair, a * b + c)
ON_PAIRS(saturated_fma_pair, fminf(fmaxf(a * b + c, 0), 1))
ON_PAIRS(abs_pair, fabsf(a))
ON_PAIRS(max_pair, a < b ? b : a)
ON_PAIRS(min_pair, a > b ? b : a)
ON_PAIRS(tanh_pair, __builtin_tanhf(a))

// A copy spoils its target at once, and lands as late as it may.
struct Copy { uint4 *target, value; int group; };
static struct { Copy copies[256]; int count, groups; } queues[THREADS_AT_MOST];
inline int thread_index() { return threadIdx.y * 32 + threadIdx.x; }
inline void start_copy(uint4* shared, const uint4* source, bool exists, unsigned wanted) {
    if (!wanted) return;
    auto& own = queues[thread_index()];
    own.copies[own.count++] = {shared, exists ? *source : uint4{}, own.groups};
    *shared = {~0u, ~0u, ~0u, ~0u};
}
inline void group_copies() { queues[thread_index()].groups++; }
template <int LATEST> void await_copies() {
    auto& own = queues[thread_index()];
    int kept = 0;
    for (int i = 0; i < own.count; i++)
        if (own.copies[i].group < own.groups - LATEST) *own.copies[i].target = own.copies[i].value;
        else own.copies[kept++] = own.copies[i];
    own.count = kept;
}
inline uint4 load_chunk(const uint4* shared, bool wanted) { return wanted ? *shared : uint4{}; }
inline void store_chunk(uint4* global, uint4 value, bool wanted) { if (wanted) *global = value; }
inline void store_shared_word(unsigned* shared, unsigned value, bool wanted) { if (wanted) *shared = value; }
template <int LENGTH> struct alignas(4 * LENGTH) Words { unsigned of[LENGTH]; };
template <int LENGTH> Words<LENGTH> load_words(const unsigned* global) { return *(const Words<LENGTH>*)global; }
template <int LENGTH> void store_words(unsigned* global, Words<LENGTH> v, bool wanted) { if (wanted) *(Words<LENGTH>*)global = v; }
inline int kept(int x) { return x; }
template <class T> T* pinned(T* global) { return global; }
inline int warp_index() { return threadIdx.y; }
static uint4 dynamic_shared[16384];
inline uint4* shared_chunks() { return dynamic_shared; }
inline unsigned shared_start() { return 0; }
inline uint4* shared_at(unsigned address) { return (uint4*)((char*)dynamic_shared + address); }

static ucontext_t start;
static void *scheduler[5], *threads[THREADS_AT_MOST][5];
static char stacks[THREADS_AT_MOST][1 << 16];
static bool finished[THREADS_AT_MOST];
struct Barrier { int arrived, round; };
static Barrier block_barrier, barriers_of_four[THREADS_AT_MOST / 128], warp_barriers[THREADS_AT_MOST / 32];

// swapcontext makes a system call, so it only starts a thread.
[[gnu::noinline]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] static void pass(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }
[[gnu::noinline]] static void begin() { if (!__builtin_setjmp(scheduler)) setcontext(&start); }

inline void arrive_and_wait(Barrier& barrier, int count) {
    int round = barrier.round;
    if (++barrier.arrived == count) barrier = {0, round + 1};
    while (barrier.round == round) pass(threads[thread_index()], scheduler);
}
inline void __syncthreads() { arrive_and_wait(block_barrier, 256); }
inline void barrier_of_four(int index) { arrive_and_wait(barriers_of_four[index], 128); }
template <int THREADS> void barrier() { arrive_and_wait(block_barrier, THREADS); }

inline void sync_warp() { arrive_and_wait(warp_barriers[threadIdx.y], 32); }
inline void prefetch(const void*) {}

// What every lane of the warp passed. Two buffers take turns, so one barrier is enough.
template <class T> const T* from_all_lanes(T own) {
    static T values[THREADS_AT_MOST / 32][2][32];
    T* all = values[threadIdx.y][warp_barriers[threadIdx.y].round % 2];
    all[threadIdx.x] = own;
    arrive_and_wait(warp_barriers[threadIdx.y], 32);
    return all;
}

inline float sum_of_quad(float x) {
    const float* all = from_all_lanes(x) + threadIdx.x / 4 * 4;
    return (all[0] + all[1]) + (all[2] + all[3]);
}

inline uint4 load_matrix(const uint4* row) {
    const uint4* const* rows = from_all_lanes(row);
    auto word = [&](int matrix) { return ((const unsigned*)rows[8 * matrix + threadIdx.x / 4])[threadIdx.x % 4]; };
    return {word(0), word(1), word(2), word(3)};
}

inline uint4 load_transposed_matrices(const uint4* row) {
    const uint4* rows = from_all_lanes(*row) + threadIdx.x % 4 * 2;
    auto entry = [&](int row) -> unsigned { return ((const unsigned short*)(rows + row))[threadIdx.x / 4]; };
    auto word = [&](int matrix) { return entry(8 * matrix) | entry(8 * matrix + 1) << 16; };
    return {word(0), word(1), word(2), word(3)};
}

inline unsigned load_transposed_matrix(const uint4* row) {
    static const uint4 unread = {};
    return load_transposed_matrices(threadIdx.x < 8 ? row : &unread).x;
}

inline uint4 load_half_matrix(const uint4* row) { return load_matrix(row); }

inline void multiply_add(float4& sum, uint4 a, uint2 b) {
    struct Operands { float2 a[4], b[2]; };
    const Operands* all = from_all_lanes(Operands{{widen(a.x), widen(a.y), widen(a.z), widen(a.w)}, {widen(b.x), widen(b.y)}});
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 8; k++) {
            float2 left = all[threadIdx.x / 4 * 4 + k % 4].a[i / 2 + k / 4 * 2];
            float2 right = all[(threadIdx.x % 4 * 2 + i % 2) * 4 + k % 4].b[k / 4];
            (&sum.x)[i] += left.x * right.x + left.y * right.y;
        }
}

inline void multiply_add(uint2& sum, uint4 a, uint2 b) {
    float4 wide = {widen(sum.x).x, widen(sum.x).y, widen(sum.y).x, widen(sum.y).y};
    multiply_add(wide, a, b);
    sum = {narrow(wide.x, wide.y), narrow(wide.z, wide.w)};
}

inline void multiply_add(int4& sum, uint4 a, uint2 b) {
    struct Operands { unsigned char a[4][4]; signed char b[2][4]; };
    Operands own;
    __builtin_memcpy(own.a, &a, 16), __builtin_memcpy(own.b, &b, 8);
    const Operands* all = from_all_lanes(own);
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 32; k++)
            (&sum.x)[i] += all[threadIdx.x / 4 * 4 + k / 4 % 4].a[i / 2 + k / 16 * 2][k % 4]
                           * all[(threadIdx.x % 4 * 2 + i % 2) * 4 + k / 4 % 4].b[k / 16][k % 4];
}

template <class Sum> void multiply_add(Sum& sum, uint2 a, unsigned b) { multiply_add(sum, uint4{a.x, a.y}, uint2{b}); }

// `grid` ends with the warps and the dynamic shared memory of a block.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), const int* grid, void** arguments, bool cooperative) {
    static void (*function)(Parameters...);
    static void** values;
    static bool own_stack;
    own_stack = cooperative, function = kernel, values = arguments, gridDim.x = grid[0];
    auto body = +[] {
        struct Call { Call(Parameters... all) { function(all...); } };
        int next = 0;
        Call{*(Parameters*)values[next++]...};
        finished[thread_index()] = true;
        if (own_stack) jump(scheduler);
    };
    for (unsigned block = 0; block < grid[0] * grid[1] * grid[2]; block++) {
        blockIdx = {block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]};
        unsigned count = 32 * grid[3];
        if (grid[4]) __builtin_memset(dynamic_shared, 255, sizeof dynamic_shared);
        for (unsigned i = 0; i < count; i++) finished[i] = false;
        for (unsigned i = 0; i < count; i++) {
            threadIdx = {i % 32, i / 32, 0};
            if (!cooperative) { body(); continue; }
            getcontext(&start);
            start.uc_stack = {stacks[i], 0, sizeof stacks[i]};
            makecontext(&start, body, 0);
            begin();
        }
        for (bool busy = cooperative; busy;) {
            busy = false;
            for (unsigned i = 0; i < count; i++)
                if (!finished[i]) busy = true, threadIdx = {i % 32, i / 32, 0}, pass(scheduler, threads[i]);
        }
    }
}
