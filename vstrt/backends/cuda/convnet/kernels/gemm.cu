// One layer of any kernel size, stride, dilation and width, as an implicit matrix product on tensor cores.
//
// A block makes a tile of 16 x (ROWS * WARPS_DOWN) pixels and 8 * N * WARPS_ACROSS channels. The input comes in slices
// of SLICE chunks, each of which passes through a window in shared memory while the next is on its way. A warp has
// ROWS rows and N chunks; each row of the window that it loads serves all the taps above each other. Weights come
// straight from memory, COLUMNS columns of taps ahead of their use. If DIAGONAL, a warp's outputs depend only on the
// same 16 inputs, as in a depthwise convolution.
//
// `weights` is [N chunks of the output][16 inputs][column][row][n][lane], as B matrices. Their columns are dealt so
// that each lane ends with 2 * N adjacent channels. With INPUT, that header's `Input` computes the one slice.
#include "epilogue.cuh"
#include "padding.cuh"
#ifdef INPUT
#include INPUT
#else
struct Input {};
#endif

constexpr int THREADS = 32 * WARPS_DOWN * WARPS_ACROSS, PITCH = SLICE | 1;
constexpr int WINDOW_W = 15 * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1, PHASE_W = (WINDOW_W + STRIDE_X - 1) / STRIDE_X;
constexpr int WARP_H = (ROWS - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y + 1;
constexpr int WINDOW_H = (WARPS_DOWN - 1) * ROWS * STRIDE_Y + WARP_H, WINDOW = WINDOW_H * STRIDE_X * PHASE_W * PITCH;
constexpr int STEPS = DIAGONAL ? 1 : (SLICE + 1) / 2, AHEAD = COLUMNS * TAPS_Y, VECTOR = N % 4 ? 2 - N % 2 : 4;

// Some chunks of each pixel of a tensor. Pitches are in chunks.
struct Plane {
    Chunk* first;
    int pitch, row_pitch, chunks;
    __device__ Chunk* at(int x, int y) const { return first + (long long)y * row_pitch + x * pitch; }
};

struct Arguments {
    int width, height, source_width, source_height, left, top, slice_count, weights_each;
    const uint2* weights;
    Plane target, operands[OPERANDS], slices[MOST_SLICES];  // operands[0] is the bias
};

// What an epilogue can ask for, about two channels of one pixel.
struct Operands {
    unsigned sum;
    const Arguments& all;
    int x, y, pair_index;

    __device__ int channel() const { return 2 * pair_index; }
    __device__ unsigned at(int index) const { return __ldg((const unsigned*)all.operands[index].at(x, y) + pair_index); }
    __device__ unsigned constant(int index) const { return __ldg((const unsigned*)all.operands[index].first + pair_index); }
};

__device__ inline unsigned epilogue(Operands in) { EPILOGUE }

// An odd pitch, and columns sorted by their remainder of the stride, keep a matrix's rows in different banks.
__device__ inline int place(unsigned x, unsigned y) { return ((y * STRIDE_X + x % STRIDE_X) * PHASE_W + x / STRIDE_X) * PITCH; }

__device__ inline void load_window(const Arguments& all, const Input& input, int slice, Chunk* window) {
    int left = blockIdx.x * 16 * STRIDE_X - all.left, top = blockIdx.y * ROWS * WARPS_DOWN * STRIDE_Y - all.top;
    unsigned thread = threadIdx.y * 32 + threadIdx.x, width = all.source_width, height = all.source_height;
#ifdef INPUT
    for (unsigned i = thread; i < WINDOW_W * WINDOW_H; i += THREADS) {
        unsigned x = i % WINDOW_W, y = i / WINDOW_W;
        Chunk pixel[SLICE] = {};
        if (left + x < width && top + y < height) input(left + x, top + y, pixel);
        for (int c = 0; c < SLICE; c++) window[place(x, y) + c] = pixel[c];
    }
#else
    Plane source = all.slices[slice];
#pragma unroll 4
    for (unsigned i = thread; i < WINDOW_W * WINDOW_H * SLICE; i += THREADS) {
        unsigned c = i % SLICE, x = i / SLICE % WINDOW_W, y = i / SLICE / WINDOW_W;
        unsigned u = padded<PADDING>(left + x, width), v = padded<PADDING>(top + y, height);
        start_copy(window + place(x, y) + c, source.at(u, v) + c, u < width && v < height && c < source.chunks, true);
    }
    group_copies();
#endif
}

// Adds COLUMNS columns of taps over 16 inputs, and replaces their weights with the `next`.
__device__ inline void multiply(SUM (&sums)[ROWS][N], uint2 (&b)[AHEAD][N], const Chunk* own, int first, const uint2* next) {
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) {
        uint4 a[WARP_H];
        bool loaded[WARP_H] = {};
#pragma unroll
        for (int tap_y = 0; tap_y < TAPS_Y; tap_y++) {
            int tap = column * TAPS_Y + tap_y;
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                int y = row * STRIDE_Y + tap_y * DILATION_Y;
                if (!loaded[y]) a[y] = load_matrix(own + place((first + column) * DILATION_X, y));
                loaded[y] = true;
#pragma unroll
                for (int n = 0; n < N; n++) multiply_add(sums[row][n], a[y], b[tap][n]);
            }
#pragma unroll
            for (int n = 0; n < N; n++) b[tap][n] = __ldg(next + (tap * N + n) * 32);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) gemm(const __grid_constant__ Arguments all, Input input) {
    int lane = threadIdx.x, warp = warp_index(), across = warp % WARPS_ACROSS, down = warp / WARPS_ACROSS;
    int first_slice = DIAGONAL ? blockIdx.z : 0, slices = DIAGONAL ? 1 : all.slice_count;
    load_window(all, input, first_slice, shared_chunks());

    int share = blockIdx.z * WARPS_ACROSS + across, first_pair = (4 * share + lane % 4) * N;
    const uint2* weights = all.weights + (long long)share * all.weights_each + lane;
    uint2 b[AHEAD][N];
    SUM sums[ROWS][N];
#pragma unroll
    for (int i = 0; i < AHEAD * N; i++) b[i / N][i % N] = __ldg(weights + 32 * i);
#pragma unroll
    for (int i = 0; i < ROWS * N; i++) set(sums[i / N][i % N], Operands{0, all, 0, 0, first_pair + i % N}.constant(0));

#pragma unroll 1
    for (int slice = 0; slice < slices; slice++) {
        await_copies<0>();
        barrier<THREADS>();
        if (!COMPUTED && slice + 1 < slices) load_window(all, input, slice + 1, shared_chunks() + (slice + 1) % 2 * WINDOW);
        const Chunk* own = shared_chunks() + slice % 2 * WINDOW + place(0, down * ROWS * STRIDE_Y) + lane % 16 * PITCH;
#pragma unroll 1
        for (int step = 0; step < STEPS; step++) {
            int chunk = min(2 * (DIAGONAL ? across : step) + lane / 16, SLICE - 1);  // One past the end has zero weights.
#pragma unroll 1
            for (int column = 0; column < TAPS_X; column += COLUMNS)
                multiply(sums, b, own + chunk, column, weights += AHEAD * N * 32);
        }
    }

#pragma unroll
    for (int i = 0; i < 2 * ROWS; i++) {
        int x = blockIdx.x * 16 + i % 2 * 8 + lane / 4, y = (blockIdx.y * WARPS_DOWN + down) * ROWS + i / 2;
#pragma unroll
        for (int first = 0; first < N; first += VECTOR) {
            if (x >= all.width || y >= all.height || first_pair + first >= 4 * all.target.chunks) continue;
            struct alignas(4 * VECTOR) Pairs { unsigned of[VECTOR]; } result;
#pragma unroll
            for (int n = first; n < first + VECTOR; n++)
                result.of[n - first] = epilogue({pair(sums[i / 2][n], i % 2), all, x, y, first_pair + n});
            *(Pairs*)((unsigned*)all.target.at(x, y) + first_pair + first) = result;
        }
    }
}
