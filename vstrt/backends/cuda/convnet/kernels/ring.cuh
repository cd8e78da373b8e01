// A strip's rows in shared memory, and their way from and to a tensor. See chain.cu.
#pragma once
#include "common.cuh"
#include "padding.cuh"

constexpr int RUNS = 16 / ROWS * SEGMENTS, STRIP = RUNS * RUN, THREADS = 32 * SPLIT * SEGMENTS * WARP_GROUPS;

template <class...> struct List {};

struct Tensors {
    int width, height;  // of the layers' grid
    Chunk* at[POINTERS];
};

struct Strip {
    int left, top, bottom;
};

// A warp's place in its block.
struct Coordinates {
    int index, share, segment, group;
    unsigned shared, lane;  // `shared_start`, and threadIdx.x
};

// How a tensor holds its channels; see bytes.cuh.
enum Storage { HALVES, ONLY_BYTES, BYTES_AND_HALVES };

// A row has a pixel more than the strip at each end, so its pixel 1 is the strip's first.
template <int START, int COUNT, int HEIGHT, Storage STORAGE> struct Ring {
    static constexpr bool BYTES = STORAGE != HALVES, EXACT = STORAGE == BYTES_AND_HALVES;
    static constexpr int CHUNKS = COUNT, DEPTH = HEIGHT, PITCH = CHUNKS | 1, COLUMN = RUNS + (RUN + 1) / RUN;

    // Pixels that are RUN apart lie an odd number of chunks apart, which keeps a matrix's rows in different banks.
    __device__ static constexpr int place(unsigned x) { return (x % RUN * COLUMN + x / RUN) * PITCH; }
    // `own` is `shared_start`, and the bytes into the row that differ from thread to thread.
    __device__ static Chunk* row(int y, unsigned own) { return at(offset(y, own)); }
    __device__ static unsigned offset(int y, unsigned own) { return own + (y + 64u) % DEPTH * (16 * RUN * COLUMN * PITCH); }
    __device__ static Chunk* at(unsigned offset) { return shared_at(offset) + START; }
};

// Every ZOOMth pixel of a tensor's row y, from pixel x on.
template <int CHUNKS, int ZOOM> __device__ inline Chunk* pixel(const Tensors& tensors, int index, int x, int y) {
    return tensors.at[index] + ((long long)y * ZOOM * tensors.width + x) * (ZOOM * CHUNKS);
}

// A producer's share of PIXELS pixels of a ring's row, from pixel FIRST on: one chunk in each of TURNS.
// Unless CRAMPED, it is worked out once for a strip, since every instruction in a step takes time from the tensor cores.
template <class Rows, int FIRST, int PIXELS, int TENSOR, int ZOOM> struct Share {
    static constexpr int CHUNKS = Rows::CHUNKS, STEP = PRODUCERS / CHUNKS / RUN * RUN, TURNS = (PIXELS + STEP - 1) / STEP;
    unsigned producer;
    int ring_bytes, row_bytes, inside = 0;  // Bit `turn` of `inside` is set if it has a chunk then, within the picture.

    __device__ int chunk() const { return producer % CHUNKS; }
    __device__ int x(Strip strip, int turn) const { return strip.left - 1 + FIRST + producer / CHUNKS + turn * STEP; }
    __device__ bool has(int turn) const { return producer < min(STEP, PIXELS - turn * STEP) * CHUNKS; }

    __device__ Share(const Tensors& tensors, Strip strip, Coordinates warp) : producer((32 * warp.index + warp.lane) % PRODUCERS) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) inside |= (has(turn) && (unsigned)x(strip, turn) < tensors.width) << turn;
        ring_bytes = warp.shared + 16 * (Rows::place(FIRST + producer / CHUNKS) + chunk());
        row_bytes = 16 * (x(strip, 0) * ZOOM * CHUNKS + chunk());
        if (!CRAMPED) inside = kept(inside), ring_bytes = kept(ring_bytes), row_bytes = kept(row_bytes);
    }

    __device__ Chunk* in_ring(int y, int turn) const { return Rows::row(y, ring_bytes) + Rows::place(turn * STEP); }
    __device__ Chunk* in_tensor(const Tensors& tensors, int y, int turn) const {
        char* row = (char*)tensors.at[TENSOR] + (long long)y * (16 * ZOOM * ZOOM * CHUNKS * tensors.width);
        return (Chunk*)(row + row_bytes) + turn * STEP * ZOOM * CHUNKS;
    }
};

// Zeros in eight bits are not zero bytes. If the padding needs them, pointer OUTSIDE is a pixel of them, and else it is -1.
template <class Rows, int LAG, int NEED, int TENSOR, int ZOOM, Padding PADDING, int OUTSIDE> struct Load {
    Share<Rows, 0, STRIP + 2, TENSOR, ZOOM> own;

    // Once all the ring's rows have been filled, the zeros beside the picture are there to stay.
    __device__ void step(const Tensors& tensors, Strip strip, int cursor) const {
        int y = cursor - LAG, first = strip.top - NEED, end = strip.bottom + NEED;
        if (PADDING == ZEROS && y >= max(first + Rows::DEPTH, 0) && y + ROWS <= min(end, tensors.height))
            return copy_inside(tensors, y);
        if (y + ROWS <= first || y >= end) return;
#pragma unroll
        for (int row = 0; row < ROWS; row++) copy(tensors, strip, y + row);
    }

    __device__ void copy_inside(const Tensors& tensors, int y) const {
#pragma unroll
        for (int i = 0; i < ROWS * own.TURNS; i++) {
            int row = y + i % ROWS, turn = i / ROWS;
            start_copy(own.in_ring(row, turn), own.in_tensor(tensors, row, turn), true, own.inside & 1 << turn);
        }
    }

    __device__ void copy(const Tensors& tensors, Strip strip, int y) const {
        int row = padded<PADDING>(y, tensors.height), inside = (unsigned)row < tensors.height ? own.inside : 0;
#pragma unroll
        for (int turn = 0; turn < own.TURNS; turn++) {
            bool exists = PADDING != ZEROS || inside >> turn & 1;
            const Chunk* source = own.in_tensor(tensors, row, turn);
            if constexpr (PADDING != ZEROS)
                source = pixel<Rows::CHUNKS, ZOOM>(tensors, TENSOR, padded<PADDING>(own.x(strip, turn), tensors.width), row) + own.chunk();
            if constexpr (OUTSIDE >= 0) source = exists ? source : tensors.at[OUTSIDE] + own.chunk();
            start_copy(own.in_ring(y, turn), source, exists || OUTSIDE >= 0, own.has(turn));
        }
    }
};

template <class Rows, int LAG, int TENSOR, int ZOOM> struct Store {
    Share<Rows, 1 + HALO, STRIP - 2 * HALO, TENSOR, ZOOM> own;

    __device__ void step(const Tensors& tensors, Strip strip, int cursor) const {
        int y = cursor - LAG;
        if (y < strip.top || y >= strip.bottom) return;
        Chunk chunks[decltype(own)::TURNS];
#pragma unroll
        for (int turn = 0; turn < own.TURNS; turn++) chunks[turn] = load_chunk(own.in_ring(y, turn), own.inside & 1 << turn);
#pragma unroll
        for (int turn = 0; turn < own.TURNS; turn++) store_chunk(own.in_tensor(tensors, y, turn), chunks[turn], own.inside & 1 << turn);
    }
};

// All of a chain's loads, or all of its stores, in one strip.
template <class... All> struct Transfers : All... {
    __device__ Transfers(const Tensors& tensors, Strip strip, Coordinates warp) : All{{tensors, strip, warp}}... {}
    __device__ void step(const Tensors& tensors, Strip strip, int cursor) const { (All::step(tensors, strip, cursor), ...); }
};
