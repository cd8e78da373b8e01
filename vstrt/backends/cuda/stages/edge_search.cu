// vstrt/stages/edge_search.py. A block has a patch. The grid's z is one of the six other frames for edges that stand
// still, and after those each kind of sudden edge at turns of 0, -1, 1, -2 and so on.
#include "overlays.cuh"

constexpr int SIDE = PATCH + 2 * MARGIN, SQUARES = SIDE / SPACING;

struct Edge {
    int x, y, across, down, step;
};

__device__ inline int luma_at(const Byte* luma, int x, int y) {
    return luma[larger(0, min(y, HEIGHT - 1)) * WIDTH + larger(0, min(x, WIDTH - 1))];
}

extern "C" __global__ void search_edges(Work* __restrict__ work) {
    __shared__ Edge edges[SQUARES * SQUARES];
    __shared__ int count;
    int z = blockIdx.z, kind = z < 6 ? STILL_EDGES : CAME_EDGES + z % 3, rank = z < 6 ? 0 : z / 3 - 2;
    int turn = rank % 2 ? -(rank + 1) / 2 : rank / 2, farthest = z < 6 ? STILL_SHIFT : SUDDEN_SHIFT, shifts = 2 * farthest + 1;
    Patch& patch = work->patches[blockIdx.y][blockIdx.x];
    if (!patch.wanted[kind]) return;
    const Byte* own = work->lumas[kind == NEXT_EDGES ? 4 : 3];
    const Byte* other = work->lumas[z < 6 ? z + (z > 2) : kind == CAME_EDGES ? 2 : kind == GOING_EDGES ? 4 : 3];
    int thread = threadIdx.y * 32 + threadIdx.x, centre_x = blockIdx.x * PATCH + PATCH / 2, centre_y = blockIdx.y * PATCH + PATCH / 2;
    if (thread < SQUARES * SQUARES) {
        Edge edge = {-1};
        for (int k = 0, strongest = 0; k < SPACING * SPACING; k++) {
            int x = centre_x - SIDE / 2 + thread % SQUARES * SPACING + k % SPACING;
            int y = centre_y - SIDE / 2 + thread / SQUARES * SPACING + k / SPACING;
            if (x < 0 || x >= WIDTH || y < 0 || y >= HEIGHT || !(work->seen[y * WIDTH + x] & SOUGHT << kind)) continue;
            if (int contrast = contrast_at(own, x, y); contrast > strongest) strongest = contrast, edge = {x, y, -2, -2};
        }
        for (int k = 0; k < 9 && edge.x >= 0; k++) {
            int across = k % 3 * 2 - 2, down = k / 3 * 2 - 2;
            int step = luma_at(own, edge.x + across, edge.y + down) - luma_at(own, edge.x, edge.y);
            if (apart(step, 0) > apart(edge.step, 0)) edge = {edge.x, edge.y, across, down, step};
        }
        edges[thread] = edge;
    }
    __syncthreads();
    if (!thread) {
        count = 0;
        for (Edge edge : edges)
            if (edge.x >= 0)
                edges[count++] = {edge.x + ((8 - turn * (edge.y - centre_y)) >> 4), edge.y + ((turn * (edge.x - centre_x) + 8) >> 4),
                                  edge.across, edge.down, edge.step};
        if (count < LEAST_EDGES) patch.explained[kind] = true;
    }
    __syncthreads();
    int allowed = count * (z < 6 ? STILL_MISSES : SUDDEN_MISSES) / 100;
    volatile bool& explained = patch.explained[kind];  // by any block, which spares the others their search
    for (int shift = thread; shift < shifts * shifts && !explained; shift += 256) {
        int across = shift % shifts - farthest, down = shift / shifts - farthest, misses = 0;
        if (z < 6 && larger(apart(across, 0), apart(down, 0)) < LEAST_SHIFT) continue;
        for (int n = 0; n < count && misses <= allowed; n++) {
            Edge edge = edges[n];
            int x = edge.x + across, y = edge.y + down, step = luma_at(other, x + edge.across, y + edge.down) - luma_at(other, x, y);
            misses += edge.step > 0 ? 2 * step < edge.step : edge.step < 0 && 2 * step > edge.step;
        }
        if (misses <= allowed) explained = true;
    }
}
