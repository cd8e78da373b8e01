// Several layers in one trip to memory. Tensors are Chunk[height][width][chunks].
//
// A block walks down a strip of the picture, one row for each step. Every tensor that the chain touches has a ring of
// its latest rows in shared memory. In a step, loads fill rings from memory, layers make a row of their own ring from
// others, and stores empty rings to memory. Each of them works LAG rows behind the cursor, on rows that earlier steps
// finished, and on NEED more rows than the strip's at either end. The block's warps form CREWS, each with its layers.
// The first MOVERS threads load before their layers and the last store after theirs, so some always feed the tensor cores.
//
// PLAN, which convnet/source.py writes, declares the rings and layers, and `Loads`, `Stores` and `Crews`.
#include "layer.cuh"

PLAN

template <class... All> __device__ inline void transfer(List<All...>, const Tensors& tensors, Strip strip, int cursor) {
    (All::step(tensors, strip, cursor), ...);
}

template <int INDEX, class... Layers> struct Crew : Layer<Layers>... {
    static constexpr int FIRST = THREADS / CREWS * INDEX, END = FIRST + THREADS / CREWS;

    __device__ Crew(const Tensors& tensors, Seat seat) : Layer<Layers>(tensors, seat)... {}

    __device__ void work(const Tensors& tensors, Seat seat) {
        // The strips' rows, end to end, are shared out evenly.
        constexpr int STRIDE = STRIP - 2 * HALO;
        unsigned rows = (tensors.width + STRIDE - 1) / STRIDE * tensors.height, each = (rows + gridDim.x - 1) / gridDim.x;
        for (unsigned next = blockIdx.x * each, end = min(next + each, rows); next < end;) {
            int top = next % tensors.height;
            Strip strip = {(int)(next / tensors.height) * STRIDE - HALO, top, min(tensors.height, top + (int)(end - next))};
            next += strip.bottom - top;
#pragma unroll 1
            for (int cursor = top + FIRST_CURSOR; cursor < strip.bottom + LAST_CURSOR; cursor++) {
                await_copies<AHEAD - 1>();
                meet<THREADS>();
                if (END <= MOVERS || (FIRST < MOVERS && 32 * seat.warp < MOVERS)) transfer(Loads{}, tensors, strip, cursor);
                group_copies();
                (Layer<Layers>::step(tensors, seat, strip, cursor), ...);
                if (FIRST >= THREADS - MOVERS || (END > THREADS - MOVERS && 32 * seat.warp >= THREADS - MOVERS))
                    transfer(Stores{}, tensors, strip, cursor);
            }
        }
    }
};

template <class... Own, class... Others>
__device__ inline void join(List<List<Own...>, Others...>, int crew, const Tensors& tensors, Seat seat) {
    if constexpr (sizeof...(Others) > 0)
        if (crew) return join(List<Others...>{}, crew - 1, tensors, seat);
    Crew<CREWS - 1 - sizeof...(Others), Own...>(tensors, seat).work(tensors, seat);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) chain(Tensors tensors) {
    int warp = warp_index();
    join(Crews{}, warp / (SPLIT * SEGMENTS), tensors, {warp, warp % SPLIT, warp / SPLIT % SEGMENTS});
}
