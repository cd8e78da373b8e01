// vstrt/stages/color_fix.py, in place, on a picture as in picture.cuh that was made of an image SCALE times smaller.
// Its squares must each lie in one patch. `means` and `fits` are Cell[CELLS_H][CELLS_W].
#include "common.cuh"

constexpr int N = ZOOM ? ZOOM : 1;
#define SOURCE_W (WIDTH / SCALE)
#define SOURCE_H (HEIGHT / SCALE)
#define CELLS_W ((SOURCE_W + CELL - 1) / CELL)
#define CELLS_H ((SOURCE_H + CELL - 1) / CELL)
#define ACROSS ((WIDTH + N - 1) / N)
#define DOWN ((HEIGHT + N - 1) / N)

// For each channel, the picture's mean and how far the source's is from it; or a gain and an offset.
struct alignas(16) Cell {
    float2 of[3];
};

// [N][N][3], read and written whole. In a plain image it is one pixel.
struct Square {
    static constexpr int CHUNKS = (3 * N * N + 7) / 8;
    float values[8 * CHUNKS];

    __device__ static Index at(int x, int y) {
        return ZOOM ? ((Index)(y + TOP / N) * SQUARES_W + x + LEFT / N) * (SQUARE_HALVES / 8) : (Index)y * WIDTH + x;
    }
    __device__ void read(const void* picture, int x, int y) {
#pragma unroll
        for (int i = 0; i < (ZOOM ? CHUNKS : 3); i++)
            if constexpr (ZOOM) {
                Chunk chunk = ((const Chunk*)picture)[at(x, y) + i];
                unsigned pairs[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
                for (int k = 0; k < 4; k++) values[8 * i + 2 * k] = widen(pairs[k]).x, values[8 * i + 2 * k + 1] = widen(pairs[k]).y;
            } else values[i] = ((const float*)picture)[at(x, y) + (Index)i * WIDTH * HEIGHT];
    }
    __device__ void write(void* picture, int x, int y) const {
#pragma unroll
        for (int i = 0; i < (ZOOM ? CHUNKS : 3); i++)
            if constexpr (ZOOM) {
                const float* v = values + 8 * i;
                ((Chunk*)picture)[at(x, y) + i] = {narrow(v[0], v[1]), narrow(v[2], v[3]), narrow(v[4], v[5]), narrow(v[6], v[7])};
            } else ((float*)picture)[at(x, y) + (Index)i * WIDTH * HEIGHT] = values[i];
    }
};

// A block has a row of cells. TEAM threads sum the columns of one.
extern "C" __global__ void take_means(const float* __restrict__ source, const void* __restrict__ picture, Cell* __restrict__ means) {
    constexpr int SIDE = CELL * SCALE / N;
    __shared__ float sums[6][256];
    int thread = threadIdx.y * 32 + threadIdx.x, member = thread % TEAM;
    int x = blockIdx.x * (256 / TEAM) + thread / TEAM, y = blockIdx.y;
    int columns = thread / TEAM < 256 / TEAM ? min(CELL, SOURCE_W - x * CELL) : 0, rows = min(CELL, SOURCE_H - y * CELL);
    float own[6] = {};
    for (int i = member; i * N < columns * SCALE; i += TEAM) {
#pragma unroll 4
        for (int j = 0; j < SIDE; j++) {
            Square square;
            square.read(picture, x * SIDE + i, min(y * SIDE + j, DOWN - 1));
#pragma unroll
            for (int k = 0; k < 3 * N * N; k++)
                if (i * N + k / 3 % N < columns * SCALE && j * N + k / 3 / N < rows * SCALE) own[k % 3] += square.values[k];
        }
    }
    for (int i = member; i < columns; i += TEAM)
        for (int j = 0; j < CELL; j++)
            for (int c = 0; c < 3; c++)
                if (j < rows) own[3 + c] += source[((Index)c * SOURCE_H + y * CELL + j) * SOURCE_W + x * CELL + i];
    for (int k = 0; k < 6; k++) sums[k][thread] = own[k];
    __syncthreads();
    for (int c = member; c < 3 && columns > 0; c += TEAM) {
        float made = 0, given = 0;
        for (int i = thread - member; i < thread - member + TEAM; i++) made += sums[c][i], given += sums[3 + c][i];
        made /= columns * rows * SCALE * SCALE;
        means[y * CELLS_W + x].of[c] = {made, given / (columns * rows) - made};
    }
}

__device__ inline int inside(int i, int count) { return i < 0 ? 0 : min(i, count - 1); }

// A thread has a cell.
extern "C" __global__ void fit(const Cell* __restrict__ means, Cell* __restrict__ fits) {
    int x = thread_x(), y = thread_y();
    if (x >= CELLS_W || y >= CELLS_H) return;
    float mean[3] = {}, error[3] = {}, product[3] = {}, square[3] = {};
#pragma unroll
    for (int k = 0; k < 9; k++) {
        int i = k % 3 - 1, j = k / 3 - 1;
        Cell cell = means[inside(y + j, CELLS_H) * CELLS_W + inside(x + i, CELLS_W)];
        float weight = (i ? 1 : 2) * (j ? 1 : 2) / 16.f;
        for (int c = 0; c < 3; c++) {
            float own = cell.of[c].x, off = cell.of[c].y;
            mean[c] += weight * own, error[c] += weight * off, product[c] += weight * own * off, square[c] += weight * own * own;
        }
    }
    Cell result;
    for (int c = 0; c < 3; c++) {
        float gain = (product[c] - mean[c] * error[c]) / (square[c] - mean[c] * mean[c] + LEAST_VARIANCE);
        gain = clamp(gain, -MOST_GAIN, MOST_GAIN);
        result.of[c] = {gain, error[c] - gain * mean[c]};
    }
    fits[y * CELLS_W + x] = result;
}

// A thread has a column of a patch's squares.
extern "C" __global__ void correct(const Cell* __restrict__ fits, void* __restrict__ picture) {
    constexpr int ROWS = PATCH * SCALE / N;
    int x = thread_x(), top = thread_y() * ROWS;
    if (x >= ACROSS || top >= DOWN) return;
    float across = clamp((x / ROWS + .5f) * PATCH / CELL - .5f, 0, CELLS_W - 1);
    float down = clamp((thread_y() + .5f) * PATCH / CELL - .5f, 0, CELLS_H - 1);
    int left = across, upper = down;
    float gain[3] = {}, offset[3] = {};
#pragma unroll
    for (int k = 0; k < 4; k++) {
        Cell cell = fits[min(upper + k / 2, CELLS_H - 1) * CELLS_W + min(left + k % 2, CELLS_W - 1)];
        float weight = (k % 2 ? across - left : 1 - across + left) * (k / 2 ? down - upper : 1 - down + upper);
        for (int c = 0; c < 3; c++) gain[c] += weight * cell.of[c].x, offset[c] += weight * cell.of[c].y;
    }
#pragma unroll
    for (int j = 0; j < ROWS; j++) {
        if (top + j >= DOWN) return;
        Square square;
        square.read(picture, x, top + j);
#pragma unroll
        for (int k = 0; k < 3 * N * N; k++) square.values[k] += gain[k % 3] * square.values[k] + offset[k % 3];
        square.write(picture, x, top + j);
    }
}
