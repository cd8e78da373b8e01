// A Picture to planes of SAMPLE; the inverse of unpack.cu. A block makes TILE_W x TILE_H pixels.
// `overflowed` is set if the picture holds a NaN or an infinity.
#include "picture.cuh"

// Chroma sample i is the sum over k of weights[k] * pixel[(i << SUB) + first + k], in a picture that is mirrored.
struct Filter {
    int first;
    float weights[16];
};

__device__ inline unsigned mirrored(int i, int length) {
    if (TINY && length < 16) i = (i + 32 * length) % (2 * length);
    i = i < 0 ? -1 - i : min(i, 2 * length - 1 - i);
    return i < 0 ? 0 : i;
}

// Bayer's matrix of 8 x 8, as in frames/colour.py.
__device__ inline float dither(int x, int y) {
    int rank = 0;
    for (int bit = 0; bit < 3; bit++) rank += (2 * ((x ^ y) >> bit & 1) + (y >> bit & 1)) << (4 - 2 * bit);
    return (rank + .5f) / 64 - .5f;
}

// The sample (x, y) goes to place i.
__device__ inline void store(char* plane, Index i, float value, int x, int y) {
    if constexpr (DITHER) value += dither(x, y);
    ((SAMPLE*)plane)[i] = PEAK ? (SAMPLE)__float2uint_rn(fminf(value, PEAK)) : (SAMPLE)value;
}

// This and the next return whether all is finite.
__device__ inline bool pack_pixels(Picture picture, char* __restrict__ frame, const Affine& from_rgb) {
    bool finite = true;
    int x = blockIdx.x * TILE_W + threadIdx.y * 32 + threadIdx.x;
    if (x >= WIDTH) return true;
#pragma unroll 4
    for (int y = blockIdx.y * TILE_H; y < min((int)(blockIdx.y + 1) * TILE_H, HEIGHT); y++) {
        float values[PLANES];
        for (int c = 0; c < PLANES; c++) values[c] = RAW ? picture(c, x, y) * (PEAK ? PEAK : 1) : from_rgb(c, picture(x, y));
        for (int c = 0; c < PLANES; c++) {
            finite &= is_finite(values[c]);
            store(frame + c * (Index)PLANE_1, (Index)y * WIDTH + x, values[c], x, y);
        }
    }
    return finite;
}

// Each thread walks down a column of the tile or its margin, and reduces its chroma. Rows are then reduced in shared memory.
__device__ inline bool pack_subsampled(Picture picture, char* __restrict__ frame, const Affine& from_rgb,
                                       const Filter& across, const Filter& down) {
    constexpr int SMALL_W = TILE_W >> SUB_W, SMALL_H = TILE_H >> SUB_H, ROWS = TILE_H - (1 << SUB_H) + TAPS_Y;
    __shared__ struct alignas(16) { float2 of[256]; } rows[SMALL_H];
    int thread = threadIdx.y * 32 + threadIdx.x, left = blockIdx.x * TILE_W, top = blockIdx.y * TILE_H;
    int x = left + across.first + thread;
    unsigned column = mirrored(x, WIDTH), height = x >= left && x < min(left + TILE_W, WIDTH) ? min(TILE_H, HEIGHT - top) : 0;
    bool finite = true;
    float2 sums[SMALL_H] = {};
    float luma[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        float3 rgb = picture(column, mirrored(top + down.first + row, HEIGHT));
        float u = from_rgb(1, rgb), v = from_rgb(2, rgb);
        luma[row] = from_rgb(0, rgb);
#pragma unroll
        for (int i = 0; i < SMALL_H; i++) {
            int k = row - (i << SUB_H);
            if (k >= 0 && k < TAPS_Y) sums[i].x += down.weights[k] * u, sums[i].y += down.weights[k] * v;
            if (k == TAPS_Y - 1) rows[i].of[thread] = sums[i];
        }
    }
    char* own = frame + ((long long)(top + down.first) * WIDTH + x) * sizeof(SAMPLE);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        finite &= is_finite(luma[row]);
        if ((unsigned)(down.first + row) < height) store(own, (Index)row * WIDTH, luma[row], x, top + down.first + row);
    }
    __syncthreads();

    constexpr int SPAN = 256 >> SUB_W;
    int small_x = blockIdx.x * SMALL_W + thread % SPAN;
    if (thread % SPAN >= SMALL_W || small_x >= CHROMA_W) return finite;
#pragma unroll
    for (int turn = 0; turn < SMALL_H >> SUB_W; turn++) {
        int row = (turn << SUB_W) + thread / SPAN, y = blockIdx.y * SMALL_H + row;
        float2 sum = {0.f, 0.f};
        for (int k = 0; k < TAPS_X; k++) {
            float2 value = rows[row].of[(thread % SPAN << SUB_W) + k];
            sum = {sum.x + across.weights[k] * value.x, sum.y + across.weights[k] * value.y};
        }
        if (y >= CHROMA_H) break;
        store(frame + PLANE_1, (Index)y * CHROMA_W + small_x, sum.x, small_x, y);
        store(frame + PLANE_2, (Index)y * CHROMA_W + small_x, sum.y, small_x, y);
    }
    return finite;
}

extern "C" __global__ void __launch_bounds__(256, 2)
pack(Picture picture, char* __restrict__ frame, Affine from_rgb, Filter across, Filter down, int* overflowed) {
    bool finite;
    if constexpr (SUB_W || SUB_H) finite = pack_subsampled(picture, frame, from_rgb, across, down);
    else finite = pack_pixels(picture, frame, from_rgb);
    if (!finite) *overflowed = 1;
}
