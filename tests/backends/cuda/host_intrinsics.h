// Stands in for kernels/intrinsics.cuh, so that a C++ compiler can run the kernels' own source.
// A block's 256 threads are coroutines. The warp instructions follow the PTX manual's fragment layouts.
#pragma once
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf
#define fabsf __builtin_fabsf
#define rintf __builtin_rintf
#define expf __builtin_expf

struct alignas(8) float2 { float x, y; };
struct float3 { float x, y, z; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x, y, z; } threadIdx, blockIdx, gridDim;
template <class T> T min(T a, T b) { return a < b ? a : b; }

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
inline void start_copy(uint4* shared, const uint4* source, bool exists) { *shared = exists ? *source : uint4{}; }
inline void finish_copies() {}

static ucontext_t scheduler, threads[256];
static char stacks[256][1 << 16];
static bool finished[256];
struct Barrier { int arrived, round; };
static Barrier block_barrier, team_barriers[2], warp_barriers[8];

inline void meet(Barrier& barrier, int count) {
    int round = barrier.round;
    if (++barrier.arrived == count) barrier = {0, round + 1};
    while (barrier.round == round) swapcontext(&threads[threadIdx.y * 32 + threadIdx.x], &scheduler);
}
inline void __syncthreads() { meet(block_barrier, 256); }
inline void meet_team(int team) { meet(team_barriers[team], 128); }

// What every lane of the warp passed. Two buffers take turns, so one meeting is enough.
template <class T> const T* from_all_lanes(T own) {
    static T values[8][2][32];
    T* all = values[threadIdx.y][warp_barriers[threadIdx.y].round % 2];
    all[threadIdx.x] = own;
    meet(warp_barriers[threadIdx.y], 32);
    return all;
}

inline uint4 load_matrix(const uint4* row) {
    const uint4* const* rows = from_all_lanes(row);
    auto word = [&](int matrix) { return ((const unsigned*)rows[8 * matrix + threadIdx.x / 4])[threadIdx.x % 4]; };
    return {word(0), word(1), word(2), word(3)};
}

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

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const int* grid, void** arguments, bool cooperative) {
    static void (*function)(Parameters...);
    static void** values;
    function = kernel, values = arguments, gridDim.x = grid[0];
    auto body = +[] {
        struct Call { Call(Parameters... all) { function(all...); } };
        int next = 0;
        Call{*(Parameters*)values[next++]...};
        finished[threadIdx.y * 32 + threadIdx.x] = true;
    };
    for (unsigned block = 0; block < grid[0] * grid[1] * grid[2]; block++) {
        blockIdx = {block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]};
        for (unsigned i = 0; i < 256; i++) {
            threadIdx = {i % 32, i / 32, 0}, finished[i] = false;
            if (!cooperative) { body(); continue; }
            getcontext(&threads[i]);
            threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]}, threads[i].uc_link = &scheduler;
            makecontext(&threads[i], body, 0);
        }
        for (bool busy = cooperative; busy;) {
            busy = false;
            for (unsigned i = 0; i < 256; i++)
                if (!finished[i]) busy = true, threadIdx = {i % 32, i / 32, 0}, swapcontext(&scheduler, &threads[i]);
        }
    }
}
