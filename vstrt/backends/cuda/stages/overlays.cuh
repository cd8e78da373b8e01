// What the kernels of vstrt/stages/protect.py share. Pictures are WIDTH x HEIGHT, and a cell is 8 x 8 pixels.
#pragma once
#include "common.cuh"

typedef unsigned char Byte;
constexpr Index AREA = (Index)WIDTH * HEIGHT;
constexpr int CELLS_W = (WIDTH + 7) / 8, CELLS_H = (HEIGHT + 7) / 8;
constexpr int PATCHES_W = (WIDTH + PATCH - 1) / PATCH, PATCHES_H = (HEIGHT + PATCH - 1) / PATCH;

// A frame, and what was taken off it. `behind` is written only where `cover` is not zero.
struct Layer {
    int bars[4];
    float picture[3][AREA], behind[3][AREA];
    Byte luma[AREA], cover[AREA];  // up to WHOLE, plus WAS_STILL
};
constexpr int WAS_STILL = 128;

// The frame that is being parted is number 3.
struct Task {
    const float* pictures[7];
    Layer* layer;
    int before, after;
};

// What is seen of a pixel, what is found for a cell, and what lies near a cell.
enum { LASTING = 1, STAYS = 2, IS_NEW = 4, ON_EDGE = 8, RESTED = 16, SOUGHT = 32 };
enum { EVERY = 1, BUSY = 2, BEGINNING = 4, ENDING = 8, WITHIN_REACH = 16 };

// The kinds of edge that are sought in other frames. A pixel of one has the bit SOUGHT << kind.
enum { STILL_EDGES, CAME_EDGES, GOING_EDGES, NEXT_EDGES };
struct Patch {
    bool wanted[4], explained[4];
};

// Counts of a cell's pixels. Those from MOVES on are summed over the surroundings, the first two as counts of cells.
enum { FAINT_ALL, FAINT_FIRM, BOLD_ALL, BOLD_FIRM, LIT, MOVES, RESTS, HIDDEN, CAME, CAME_EARLIER, GOES, GOES_LATER, KINDS };
union alignas(16) Counts {
    unsigned words[4];
    Byte of[16];
};
struct alignas(16) Totals {
    unsigned short of[8];
};

// A stream's working memory.
struct Work {
    Task task;
    Counts counts[CELLS_H][CELLS_W];
    Totals across[CELLS_H][CELLS_W];
    int lit[HEIGHT + WIDTH];  // rows, then columns
    Byte lit_in_rows[(WIDTH + 31) / 32][HEIGHT], lit_in_columns[CELLS_H][WIDTH];
    Byte found[CELLS_H][CELLS_W], near[CELLS_H][CELLS_W];
    Patch patches[PATCHES_H][PATCHES_W];
    unsigned short seen[AREA];
    Byte lumas[7][AREA], swing[AREA], holes[AREA];
};
static_assert(sizeof(Work) <= WORK_BYTES && sizeof(Layer) <= LAYER_BYTES);

__device__ inline int larger(int a, int b) { return a < b ? b : a; }
__device__ inline int apart(int a, int b) { return a < b ? b - a : a - b; }

// Calls visit(x, y) for the square round a place, as far as it lies in W x H.
template <int REACH, int W, int H, class Visit> __device__ inline void around(int x, int y, Visit visit) {
#pragma unroll
    for (int j = -REACH; j <= REACH; j++)
#pragma unroll
        for (int i = -REACH; i <= REACH; i++)
            if ((unsigned)(x + i) < W && (unsigned)(y + j) < H) visit(x + i, y + j);
}

__device__ inline int contrast_at(const Byte* luma, int x, int y) {
    int low = 255, high = 0;
    around<1, WIDTH, HEIGHT>(x, y, [&](int i, int j) {
        int value = luma[j * WIDTH + i];
        low = min(low, value), high = larger(high, value);
    });
    return high - low;
}
