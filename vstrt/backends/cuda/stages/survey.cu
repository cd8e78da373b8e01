// The evidence of vstrt/stages/protect.py for each pixel, and its counts for each cell.
#include "overlays.cuh"

__device__ inline Counts look(const Task& task, Work* __restrict__ work, int x, int y) {
    int at = y * WIDTH + x, luma[7], change[7];
#pragma unroll
    for (int n = 0; n < 7; n++) luma[n] = work->lumas[n][at];
#pragma unroll
    for (int n = 0; n < 7; n++) change[n] = apart(luma[n], luma[3]);
    int contrast = contrast_at(work->lumas[3], x, y), tolerance = NOISE + contrast / 16, whole = 256, cut_short = 256;
#pragma unroll
    for (int n = 0; n < 4; n++) {
        int run = larger(larger(change[n], change[n + 1]), larger(change[n + 2], change[n + 3]));
        if (n >= 3 - task.before && (n <= task.after || n == 3 - task.before)) whole = min(whole, run);
        if ((n > 0 || task.before) && (n < 3 || task.after)) cut_short = min(cut_short, run);
    }
    int drift = contrast >= BOLD ? cut_short : whole;
    bool lasting = drift <= tolerance, firm = 2 * whole <= tolerance, bold = firm && contrast >= BOLD;
    bool bold_lasting = contrast >= BOLD && 2 * drift <= tolerance;
    bool rested = task.before > 1 && larger(apart(luma[1], luma[2]), apart(luma[0], luma[2])) <= NOISE;
    bool settles = task.after > 1 && larger(apart(luma[5], luma[4]), apart(luma[6], luma[4])) <= NOISE;
    int next = larger(change[2], change[4]);
    int swing = larger(larger(next, larger(change[1], change[5])), larger(change[0], change[6]));
    int step = task.before ? next : swing;
    bool goes = lasting && change[4] >= SUDDEN, gets_an_edge = goes && settles && contrast_at(work->lumas[4], x, y) >= BOLD;
    int sought = (firm && contrast >= FAINT) << STILL_EDGES | (bold_lasting && change[2] >= SUDDEN) << CAME_EDGES |
                 (bold_lasting && goes) << GOING_EDGES | gets_an_edge << NEXT_EDGES;
    work->swing[at] = swing;
    work->seen[at] = lasting * LASTING + (lasting && change[4] <= tolerance) * STAYS + (change[2] > tolerance) * IS_NEW +
                     (contrast >= FAINT) * ON_EDGE + rested * RESTED + sought * SOUGHT;

    auto now = [&](int first, int second, int third) { return lasting && first >= SUDDEN && min(second, third) > tolerance; };
    auto later = [&](int first, int second, int third) { return lasting && first <= tolerance && larger(second, third) >= SUDDEN; };
    Counts counts = {};
    auto count = [&](int kind, bool is) { counts.words[kind / 4] += (unsigned)is << kind % 4 * 8; };
    count(FAINT_ALL, contrast >= FAINT), count(FAINT_FIRM, contrast >= FAINT && firm);
    count(BOLD_ALL, contrast >= BOLD), count(BOLD_FIRM, bold);
    count(LIT, luma[3] > BLACK);
    count(MOVES, !lasting && step >= MOTION + contrast / 2), count(RESTS, lasting && contrast >= FAINT);
    count(HIDDEN, bold && swing >= FAINT);
    count(CAME, bold_lasting && now(change[2], change[1], change[0]));
    count(CAME_EARLIER, later(change[2], change[1], change[0]));
    count(GOES, now(change[4], change[5], change[6]) && (bold_lasting || gets_an_edge));
    count(GOES_LATER, later(change[4], change[5], change[6]));
    return counts;
}

// Counts are added four at a time, as no byte passes 64.
extern "C" __global__ void survey(Work* __restrict__ work) {
    constexpr int WORDS = KINDS / 4;
    __shared__ unsigned pixels[WORDS][8][33], columns[WORDS][32];
    int x = thread_x(), y = thread_y(), lane = threadIdx.x, warp = threadIdx.y;
    Task task = work->task;
    Counts own = x < WIDTH && y < HEIGHT ? look(task, work, x, y) : Counts{};
    for (int word = 0; word < WORDS; word++) pixels[word][warp][lane] = own.words[word];
    __syncthreads();
    unsigned sum = 0;
    if (warp < WORDS) {
        for (int j = 0; j < 8; j++) sum += pixels[warp][j][lane];
        columns[warp][lane] = sum;
        if (warp == LIT / 4 && x < WIDTH) work->lit_in_columns[blockIdx.y][x] = sum >> LIT % 4 * 8;
    } else if (int row = blockIdx.y * 8 + lane; warp == WORDS && lane < 8 && row < HEIGHT) {
        for (int i = 0; i < 32; i++) sum += pixels[LIT / 4][lane][i];
        work->lit_in_rows[blockIdx.x][row] = sum >> LIT % 4 * 8;
    }
    __syncthreads();
    if (int cell = blockIdx.x * 4 + lane; warp < WORDS && lane < 4 && cell < CELLS_W) {
        sum = 0;
        for (int i = 0; i < 8; i++) sum += columns[warp][8 * lane + i];
        work->counts[blockIdx.y][cell].words[warp] = sum;
    }
}
