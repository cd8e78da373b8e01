// Several layers in one trip to memory. Tensors are Chunk[height][width][chunks].
//
// A block walks down a strip of the picture, ROWS rows for each step. Every tensor that the chain touches has a ring of
// its latest rows in shared memory. In a step, loads fill rings from memory, layers make rows of their own ring from
// others, and stores empty rings to memory. Each of them works LAG rows behind the cursor, on rows that earlier steps
// finished, and on NEED more rows than the strip's at either end. The block's warps form WARP_GROUPS, each with its layers.
// The first PRODUCERS threads load before their layers and the last store after theirs, so some always feed the tensor cores.
//
// PLAN, which convnet/source.py writes, declares the rings and layers, and `Loads`, `Stores` and `WarpGroups`.
#include "winograd.cuh"

PLAN

template <int INDEX, class... Layers> struct WarpGroup : Layers... {
    static constexpr int FIRST = THREADS / WARP_GROUPS * INDEX, END = FIRST + THREADS / WARP_GROUPS;

    __device__ WarpGroup(const Tensors& tensors, Coordinates warp) : Layers(tensors, warp)... {}

    __device__ void work(const Tensors& tensors, Coordinates warp) {
        // The strips' rows, end to end, are shared out evenly.
        constexpr int STRIDE = STRIP - 2 * HALO;
        unsigned height = (tensors.height + ROWS - 1) / ROWS * ROWS, rows = (tensors.width + STRIDE - 1) / STRIDE * height;
        unsigned each = (rows / ROWS + gridDim.x - 1) / gridDim.x * ROWS;
        for (unsigned next = blockIdx.x * each, end = min(next + each, rows); next < end;) {
            int top = next % height;
            Strip strip = {(int)(next / height) * STRIDE - HALO, top, min(tensors.height, top + (int)(end - next))};
            next += min(height - top, end - next);
            Loads loads(tensors, strip, warp);
            Stores stores(tensors, strip, warp);
#pragma unroll 1
            for (int cursor = top + FIRST_CURSOR; cursor < strip.bottom + LAST_CURSOR; cursor += ROWS) {
                // Reading a spilled register would wait for the loads. So addresses are worked out anew, and not kept.
                if (CRAMPED) warp.lane = kept(threadIdx.x), loads = {tensors, strip, warp};
                if constexpr (ROWS == 2) (Layers::find_input(warp, cursor), ...);
                await_copies<AHEAD - 1>();
                barrier<THREADS>();
                if (END <= PRODUCERS || (FIRST < PRODUCERS && 32 * warp.index < PRODUCERS)) loads.step(tensors, strip, cursor);
                group_copies();
                (Layers::step(tensors, warp, strip, cursor), ...);
                if (FIRST >= THREADS - PRODUCERS || (END > THREADS - PRODUCERS && 32 * warp.index >= THREADS - PRODUCERS))
                    stores.step(tensors, strip, cursor);
            }
        }
    }
};

template <class... Own, class... Others>
__device__ inline void join(List<List<Own...>, Others...>, const Tensors& tensors, Coordinates warp) {
    constexpr int INDEX = WARP_GROUPS - 1 - sizeof...(Others);
    if constexpr (sizeof...(Others) > 0)
        if (warp.group != INDEX) return join(List<Others...>{}, tensors, warp);
    warp.group = INDEX;  // From here on it is known when compiling.
    WarpGroup<INDEX, Own...>(tensors, warp).work(tensors, warp);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) chain(Tensors tensors) {
    int warp = warp_index();
    join(WarpGroups{}, tensors, {warp, warp % SPLIT, warp / SPLIT % SEGMENTS, warp / (SPLIT * SEGMENTS), shared_start(), threadIdx.x});
}
