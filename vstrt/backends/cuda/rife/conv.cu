// A 3 x 3 convolution with bias and leaky ReLU on tensor cores, for layers too narrow for TensorRT's.
// It reads an Input and writes half[IN_H / STRIDE][IN_W / STRIDE][OUT_CHANNELS].
//
// A block puts its window of the input in shared memory; each of its 8 warps then makes one row of
// 32 / STRIDE pixels as a matrix product whose inner axis is [tap][chunk], GROUP channels at a time.
// `weights` is in fragment order, with channels dealt so that each lane ends with adjacent ones
// (see `_fragments` in stack.py). `bias_slope` is float[OUT_CHANNELS][2].
#include INPUT

constexpr int OUT_W = IN_W / STRIDE, OUT_H = IN_H / STRIDE, TILE_W = 32 / STRIDE, TILE_H = 8;
constexpr int WINDOW_W = (TILE_W - 1) * STRIDE + 3, WINDOW_H = (TILE_H - 1) * STRIDE + 3;
constexpr int STEPS = (9 * CHUNKS + 1) / 2, M = TILE_W / 16, N = GROUP / 8;

// An odd pitch, and even columns apart from odd ones at stride 2, keep matrix rows in different banks.
__device__ constexpr int place(int x, int y) {
    return (y * WINDOW_W + x % STRIDE * ((WINDOW_W + 1) / 2) + x / STRIDE) * (CHUNKS | 1);
}

// Where entry k of the inner axis lies, from a pixel's first tap. An entry past the end has zero weights.
__device__ constexpr int inner(int k) {
    return k >= 9 * CHUNKS ? 0 : place(k / CHUNKS % 3, k / CHUNKS / 3) + k % CHUNKS;
}

__device__ inline void load_window(const Input& input, Chunk* window) {
    int left = blockIdx.x * TILE_W * STRIDE - 1, top = blockIdx.y * TILE_H * STRIDE - 1;
    unsigned thread = threadIdx.y * 32 + threadIdx.x;
#ifdef INPUT_IS_TENSOR
#pragma unroll
    for (unsigned first = 0; first < WINDOW_W * WINDOW_H * CHUNKS; first += 256) {
        unsigned i = first + thread, x = i / CHUNKS % WINDOW_W, y = i / CHUNKS / WINDOW_W;
        Chunk chunk = {};
        if (y < WINDOW_H && left + x < IN_W && top + y < IN_H) chunk = input.chunk(left + x, top + y, i % CHUNKS);
        if (y < WINDOW_H) window[place(x, y) + i % CHUNKS] = chunk;
    }
#else
    for (unsigned i = thread; i < WINDOW_W * WINDOW_H; i += 256) {
        unsigned x = i % WINDOW_W, y = i / WINDOW_W;
        Chunk pixel[CHUNKS] = {};
        if (left + x < IN_W && top + y < IN_H) input(left + x, top + y, pixel);
        for (int c = 0; c < CHUNKS; c++) window[place(x, y) + c] = pixel[c];
    }
#endif
}

extern "C" __global__ void __launch_bounds__(256)
conv(Input input, const uint2* __restrict__ weights, const float4* __restrict__ bias_slope, unsigned* __restrict__ out) {
    __shared__ Chunk window[WINDOW_W * WINDOW_H * (CHUNKS | 1)];
    load_window(input, window);
    __syncthreads();

    int lane = threadIdx.x, y = blockIdx.y * TILE_H + threadIdx.y;
    if (y >= OUT_H) return;
    const Chunk* row = window + place(lane % 16 * STRIDE, threadIdx.y * STRIDE);
#pragma unroll 1
    for (int group = 0; group < OUT_CHANNELS / GROUP; group++) {
        float4 sums[M][N] = {};
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            int entry = inner(2 * step) + lane / 16 * (inner(2 * step + 1) - inner(2 * step));
            uint2 b[N];
            for (int n = 0; n < N; n++) b[n] = weights[((group * STEPS + step) * N + n) * 32 + lane];
            for (int m = 0; m < M; m++) {
                uint4 a = load_matrix(row + place(16 * m * STRIDE, 0) + entry);
                for (int n = 0; n < N; n++) multiply_add(sums[m][n], a, b[n]);
            }
        }
        int pair = group * (GROUP / 2) + lane % 4 * N;
#pragma unroll
        for (int i = 0; i < 2 * M; i++) {
            struct alignas(4 * N) Pairs { unsigned of[N]; } result;
            for (int n = 0; n < N; n++) {
                float4 sum = sums[i / 2][n], own = bias_slope[pair + n];
                float first = (i % 2 ? sum.z : sum.x) + own.x, second = (i % 2 ? sum.w : sum.y) + own.z;
                result.of[n] = narrow(first < 0 ? first * own.y : first, second < 0 ? second * own.w : second);
            }
            int x = blockIdx.x * TILE_W + 8 * i + lane / 4;
            if (x < OUT_W) *(Pairs*)(out + ((Index)y * OUT_W + x) * (OUT_CHANNELS / 2) + pair) = result;
        }
    }
}
