// A 3x3 layer that makes two rows in a step by Winograd's F(2, 3), with two thirds of the multiplications. See layer.cuh.
//
// Of four rows of input d0 to d3 and three rows of weights g0 to g2, it makes four convolutions along the row:
//     m0 = (d0 - d2) g0    m1 = (d1 + d2) (g0 + g1 + g2) / 2    m2 = (d2 - d1) (g0 - g1 + g2) / 2    m3 = (d3 - d1) g2
// The upper row of the result is m0 + m1 + m2, and the lower m1 - m2 + m3.
//
// Four warps share a segment of 8 runs, and each makes one m, so that no two transform the same pixels. Its weights fill
// most of its registers. So they are the 16 x 16 matrices, each for a tile of 16 outputs, and the pixels the 16 x 8 ones,
// as a sum then takes only two. The warps exchange their sums through shared memory, which also transposes them, and
// each finishes four runs of one row.
//
// A layer's table is the A matrices, as uint4[m][column][slice of 16 inputs][tile][lane], and then the bias and each
// constant, as half[tile][16]. All have their outputs in the order that leaves a lane with adjacent ones; see `Finisher`.
#pragma once
#include "layer.cuh"

// A matrix's columns are the runs with their bits reversed, which keeps results that are written at once in different banks.
__device__ inline unsigned run_of(Coordinates warp, unsigned column) { return 8 * warp.segment + column % 2 * 4 + (column & 2) + column / 4; }

// Which four of the block's warps it belongs to.
__device__ inline unsigned four_of(Coordinates warp) { return warp.group * SEGMENTS + warp.segment; }

// One of the eight lanes that finish a run in row y. Each has two channels of every tile: a pixel's pairs are
// [lane][tile] for the first HEAD tiles, and then [lane] for a third.
template <int TILES> struct Finisher {
    static constexpr int HEAD = TILES / 2 * 2;
    unsigned shared, run, lane;
    int y;

    __device__ Finisher(Coordinates warp, unsigned thread, int upper)
        : shared(warp.shared), run(run_of(warp, warp.share % 2 * 4 + thread / 16 * 2 + thread / 4 % 2)),
          lane(thread / 8 % 2 * 4 + thread % 4), y(upper + warp.share / 2) {}

    __device__ unsigned pair(int tile) const { return tile < HEAD ? HEAD * lane + tile : 8 * HEAD + lane; }

    // Its pairs of pixel p, from this tile's on.
    template <class Rows, int LENGTH> __device__ Words<LENGTH>& in_ring(int p, int tile) const {
        return *(Words<LENGTH>*)(Rows::row(y, shared + run * (16 * Rows::PITCH) + 4 * pair(tile)) + Rows::place(p + 1));
    }

    template <class Rows> __device__ void put(int p, Words<HEAD> head, Words<1> tail) const {
        in_ring<Rows, HEAD>(p, 0) = head;
        if (TILES > HEAD) in_ring<Rows, 1>(p, HEAD) = tail;
    }
};

// What an epilogue can ask for, about a finisher's channels of one tile and pixel.
template <int TILES> struct TileOperands {
    static constexpr int HEAD = Finisher<TILES>::HEAD;
    unsigned sum;
    const unsigned* words;
    const Tensors& tensors;
    const Finisher<TILES>& own;
    int p, tile;

    template <class From> __device__ unsigned at() const {
        return tile < HEAD ? own.template in_ring<From, HEAD>(p, 0).of[tile] : own.template in_ring<From, 1>(p, HEAD).of[0];
    }
    __device__ int channel() const { return 2 * own.pair(tile); }
    __device__ unsigned vector(int index) const { return __ldg((const unsigned*)tensors.at[index] + own.pair(tile)); }
};

template <class Plan, class = typename Plan::Terms> struct WinogradLayer;

template <class Plan, class From, int... TERM> struct WinogradLayer<Plan, List<Term<From, TERM...>>> {
    using Into = typename Plan::Into;
    static constexpr int TILES = Plan::CHUNKS / 2, SLICES = From::CHUNKS / 2, TURNS = (RUN + 2) * SLICES, MATRICES = 3 * SLICES * TILES;
    static constexpr int HEAD = Finisher<TILES>::HEAD;
    // With registers to spare, m1 starts as the bias, and matrices are loaded two turns early and not one.
    static constexpr bool ROOMY = TILES * SLICES < 16;
    static constexpr int EARLY = 1 + ROOMY, LATE = 1;  // Pixels are finished LATE turns late, so that the tensor cores need not wait.
    uint4 weights[3][SLICES][TILES];
    uint2 starts[TILES];
    unsigned words[TILES][Plan::WORDS], input_offset;

    // The exchange is Chunk[p % 2][m][tile][half of the columns][channel of a chunk], each [pair of columns][chunk][column].
    __device__ static Chunk* exchange(Coordinates warp, int p, unsigned m_and_tile, unsigned half, unsigned channel, unsigned bytes = 0) {
        unsigned own = four_of(warp) * 2 * EXCHANGE_CHUNKS + 16 * m_and_tile + 8 * half + (channel ^ 4 * half);
        return shared_at(warp.shared + 16 * own + bytes) + EXCHANGE + p % 2 * EXCHANGE_CHUNKS;
    }

    __device__ WinogradLayer(const Tensors& tensors, Coordinates warp) {
        const Chunk* matrices = tensors.at[Plan::TABLE] + warp.share * MATRICES * 32 + threadIdx.x;
        const unsigned* vectors = (const unsigned*)(tensors.at[Plan::TABLE] + 4 * MATRICES * 32);
#pragma unroll
        for (int i = 0; i < MATRICES; i++) weights[i / TILES / SLICES][i / TILES % SLICES][i % TILES] = matrices[32 * i];
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            const unsigned short* bias = (const unsigned short*)vectors + 16 * tile + threadIdx.x / 4;
            starts[tile] = ROOMY && warp.share == 1 ? uint2{0x10001u * bias[0], 0x10001u * bias[8]} : uint2{};
#pragma unroll
            for (int i = 0; i < Plan::WORDS; i++) words[tile][i] = vectors[(i * TILES + tile) * 8 + Finisher<TILES>(warp, threadIdx.x, 0).lane];
        }
    }

    // Where a lane's results go: to the ring if the chain reads them, and to the tensor if a later launch does.
    struct Row : Finisher<TILES> {
        int x, stored;  // Its first pixel in the strip, and how many come before the end of what is stored.
        unsigned *head, *tail;  // In the tensor.

        __device__ Row(const Tensors& tensors, Coordinates warp, Strip strip, int upper)
            : Finisher<TILES>(warp, warp.lane, upper), x(this->run * RUN) {
            stored = this->y >= strip.top && this->y < strip.bottom ? min(STRIP - HALO, tensors.width - strip.left) - x : 0;
            if constexpr (Plan::TENSOR >= 0) {
                unsigned* first = (unsigned*)pixel<Plan::CHUNKS, Plan::ZOOM>(tensors, Plan::TENSOR, strip.left + x, this->y);
                head = pinned(first + this->pair(0)), tail = pinned(first + this->pair(HEAD));
            }
        }

        __device__ void store(int p, Words<HEAD> first, Words<1> last) const {
            if constexpr (Into::DEPTH > 0) this->template put<Into>(p, first, last);
            if constexpr (Plan::TENSOR >= 0) {
                bool wanted = p < stored && (p >= HALO || x + p >= HALO);
                store_words(head + 4 * p * Plan::ZOOM * Plan::CHUNKS, first, wanted);
                if (TILES > HEAD) store_words(tail + 4 * p * Plan::ZOOM * Plan::CHUNKS, last, wanted);
            }
        }

        // Few steps have anything to do here.
        __device__ void clear_outside(const Tensors& tensors, Strip strip) const {
            int width = (unsigned)this->y < tensors.height ? tensors.width : 0, left = strip.left + x;
            if (left >= 0 && left + RUN <= width) return;
#pragma unroll
            for (int p = 0; p < RUN; p++)
                if ((unsigned)(left + p) >= width) this->template put<Into>(p, {}, {});
        }
    };

    // It comes before the block's barrier, so that the tensor cores start at once after that.
    __device__ void find_input(Coordinates warp, int cursor) {
        int d = warp.lane < 16 ? warp.share : warp.share < 2 ? 2 : 1;
        unsigned own = warp.shared + 16 * (run_of(warp, warp.lane % 8) * From::PITCH + warp.lane / 8 % 2);
        input_offset = kept(From::offset(cursor - Plan::LAG - 1 + d, own));
    }

    // A turn takes a slice of two chunks from one pixel of each run, in the two rows that make the warp's m.
    __device__ void step(const Tensors& tensors, Coordinates warp, Strip strip, int cursor) {
        int y = cursor - Plan::LAG;
        if (y + 1 < strip.top - Plan::NEED || y >= strip.bottom + Plan::NEED) return;
        const Chunk* input = From::at(input_offset);
        unsigned sign = warp.share == 1 ? narrow(1, 1) : narrow(-1, -1);
        Row row(tensors, warp, strip, y);
        uint4 loaded[TURNS];
        uint2 sums[RUN][TILES];
#pragma unroll
        for (int i = 0; i < RUN * TILES; i++) sums[i / TILES][i % TILES] = starts[i % TILES];
#pragma unroll
        for (int turn = -EARLY; turn < TURNS + LATE; turn++) {
            int x = turn / SLICES, slice = turn % SLICES, early = turn + EARLY, late = turn - LATE;
            if (early < TURNS) loaded[early] = load_matrix(input + From::place(early / SLICES) + early % SLICES * 2);
            if (turn >= 0 && turn < TURNS) {
                uint4 both = loaded[turn];
                uint2 pixels = {fma_pair(both.z, sign, both.x), fma_pair(both.w, sign, both.y)};
#pragma unroll
                for (int i = 3 * TILES - 1; i >= 0; i--) {
                    int column = i / TILES, tile = i % TILES, p = x - column;
                    if (p >= 0 && p < RUN) multiply_add(sums[p][tile], weights[column][slice][tile], pixels);
                }
                if (x >= 2 && slice == SLICES - 1) give(sums[x - 2], warp, x - 2);
            }
            if (late >= 2 * SLICES && late % SLICES == SLICES - 1) finish(row, tensors, warp, late / SLICES - 2);
        }
        if constexpr (Plan::ZERO_OUTSIDE) row.clear_outside(tensors, strip);
    }

    __device__ static void give(const uint2 (&sums)[TILES], Coordinates warp, int p) {
        Chunk* first = exchange(warp, p, warp.share * TILES, threadIdx.x / 2 % 2, threadIdx.x / 4, threadIdx.x % 2 * 8);
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) *(uint2*)(first + 16 * tile) = sums[tile];
    }

    // The upper row takes m0 to m2, and the lower m1 to m3.
    __device__ void finish(const Row& row, const Tensors& tensors, Coordinates warp, int p) const {
        const Chunk* first = exchange(warp, p, warp.share / 2 * TILES + threadIdx.x / 8, warp.share % 2, threadIdx.x % 8);
        unsigned m[3 * TILES], sign = narrow(1, 1) + warp.share / 2 * 0x80008000;
        barrier_of_four(four_of(warp));
#pragma unroll
        for (int i = 0; i + 4 <= 3 * TILES; i += 4) {
            uint4 four = load_transposed_matrices(first + 16 * i);
            m[i] = four.x, m[i + 1] = four.y, m[i + 2] = four.z, m[i + 3] = four.w;
        }
        if (TILES > HEAD) m[8] = load_transposed_matrix(first + 16 * 8);
        Words<HEAD> head;
        Words<1> tail = {};
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            unsigned sum = add_pair(fma_pair(m[TILES + tile], sign, m[tile]), m[2 * TILES + tile]);
            if (!ROOMY) sum = add_pair(sum, words[tile][Plan::BIAS]);
            (tile < HEAD ? head.of[tile] : tail.of[0]) = Plan::epilogue(TileOperands<TILES>{sum, words[tile], tensors, row, p, tile});
        }
        row.store(p, head, tail);
    }
};
