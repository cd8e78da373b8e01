// A convolution on tensor cores, and the epilogue that follows it, from rings to a ring. See chain.cu.
//
// A warp group is SPLIT x SEGMENTS warps. Each has a segment of 16 * RUN pixels, and a share of the output's chunks, whose
// weights it keeps in registers. Row m of a matrix is pixel RUN * m + p of the segment, so one matrix serves taps side
// by side; and each row of the input adds to the sums of three rows. The order of the sums does not depend on the
// shape, so all shapes give the same bits.
//
// Terms that read halves add to `sums`, and those that read bytes to `counts`; a layer may have both.
//
// A layer's table is unsigned[chunk of the output][WORDS][lane]: weights as B matrices of 8 rows of 16 bytes, then the bias,
// the constants, and the words that bytes.cuh needs.
#pragma once
#include "bytes.cuh"
#include "epilogue.cuh"
#include "ring.cuh"

// Bit 3 * row + column of TAPS is set for the taps that have weights. Those are [tap][chunk], from word FIRST on,
// for CHUNKS chunks of a pixel from START on.
template <class From, int TAPS, int FIRST, int START, int CHUNKS> struct Term {
    static constexpr bool WIDE = TAPS != 1 << 4, BYTES = From::BYTES && !START;

    // Adds the pixels at `x` of each run in row y to all the sums that they belong to. Nothing, for an x of -1.
    template <int x, class Sum, int N, int WORDS>
    __device__ static void add(Sum (&sums)[3][RUN][N], const unsigned (&words)[N][WORDS], Coordinates warp, int y) {
        constexpr int COLUMNS = (x >= 0 && x < RUN) * 0111 | (x >= 1 && x <= RUN) * 0222 | (x >= 2) * 0444;
        if constexpr (TAPS & COLUMNS) {
            unsigned own = warp.shared + (16 * warp.segment + threadIdx.x % 16) * (16 * From::PITCH);
#pragma unroll
            for (int k = 0; k < CHUNKS; k += 2) {
                // An odd chunk goes with the next pixel's, so that one instruction serves the first two columns.
                bool whole = k + 1 < CHUNKS, paired = !whole && TAPS == 0777;
                int second = paired && x < RUN ? From::place(x + 1) - From::place(x) : 1;
                int least = min(second, 0);  // So that no lane's share of the address is negative.
                const Chunk* row = From::row(y, own + 16 * (threadIdx.x / 16 * second - least)) + (From::place(x) + least + START + k);
                uint4 a = whole || (paired && x < RUN) ? load_matrix(row) : load_half_matrix(row);
                int word = FIRST + k;
#pragma unroll
                for (int tap = 0; tap < 9; word += (TAPS >> tap++ & 1) * CHUNKS) {
#pragma unroll
                    for (int n = 0; n < N; n++) {
                        if (!((TAPS & COLUMNS) >> tap & 1) || (paired && tap % 3 == 1)) continue;
                        Sum& sum = sums[WIDE ? tap / 3 : 2][x - tap % 3][n];
                        if (whole) multiply_add(sum, a, uint2{words[n][word], words[n][word + 1]});
                        else if (paired && tap % 3 == 0) multiply_add(sum, a, uint2{words[n][word], words[n][word + CHUNKS]});
                        else multiply_add(sum, uint2{a.x, a.y}, words[n][word]);
                    }
                }
            }
        }
    }
};

// What an epilogue can ask for, about two channels of one pixel.
struct Operands {
    unsigned sum;
    const unsigned* words;
    const Tensors& tensors;
    unsigned shared, run;  // `shared_start`, and the lane's first run.
    int y, further, p;  // The pixel is p of the run that lies `further` on, which is known when compiling.
    unsigned first, n;  // The chunk of the output is their sum, of which n is known when compiling.

    // The lane's place in a chunk, which is so many bytes into the pixel.
    template <class From> __device__ unsigned* word(unsigned bytes, int known_bytes) const {
        unsigned own = shared + run * (16 * From::PITCH) + threadIdx.x % 4 * 4 + bytes;
        return (unsigned*)((char*)(From::row(y, own) + further * From::PITCH + From::place(p + 1)) + known_bytes);
    }
    template <class From> __device__ unsigned& at() const { return *word<From>(16 * first, 16 * n); }
    template <class From> __device__ unsigned short& bytes() const {
        return *(unsigned short*)word<From>((first + n % 2) / 2 * 16 + (first + n) % 2 * 2, n / 2 * 16);
    }
    // These two channels and the next chunk's, if `first` and n are even.
    template <class From> __device__ unsigned& four_bytes() const { return *word<From>(8 * first, 8 * n); }
    __device__ int column() const { return (run + further) * RUN + p; }
    __device__ int channel() const { return 8 * (first + n) + threadIdx.x % 4 * 2; }
    __device__ unsigned vector(int index) const { return __ldg((const unsigned*)tensors.at[index] + channel() / 2); }

    // This lane's share of the sum of the squares of a pixel's CHANNELS.
    template <class From, int CHANNELS> __device__ float squares() const {
        float total = 0;
#pragma unroll
        for (int c = 0; c < From::CHUNKS; c++) {
            Operands in{0, words, tensors, shared, run, y, further, p, 0, (unsigned)c};
            float2 v = widen(8 * c + 8 <= CHANNELS ? in.at<From>() : without_spare(in.at<From>(), in.channel(), CHANNELS));
            total += v.x * v.x + v.y * v.y;
        }
        return total;
    }
    __device__ static unsigned root_mean(float share, int count) {
        float root = quick_sqrt(sum_of_quad(share) * (1.f / count));
        return narrow(root, root);
    }
};

template <class Plan> struct Layer {
    using Into = typename Plan::Into;
    static constexpr int CHUNKS = Plan::CHUNKS, N = (CHUNKS + SPLIT - 1) / SPLIT;
    unsigned words[N][Plan::WORDS];
    SUM sums[3][RUN][N] = {};  // of rows y + 2, y + 1 and y
    int4 counts[3][RUN][N] = {};

    __device__ Layer(const Tensors& tensors, Coordinates warp) {
#pragma unroll
        for (int n = 0; n < N; n++) {
            const unsigned* table = (const unsigned*)tensors.at[Plan::TABLE] + threadIdx.x;
            table += min(warp.share * N + n, CHUNKS - 1) * Plan::WORDS * 32;
#pragma unroll
            for (int word = 0; word < Plan::WORDS; word++) words[n][word] = table[32 * word];
        }
    }

    __device__ void step(const Tensors& tensors, Coordinates warp, Strip strip, int cursor) {
        int y = cursor - Plan::LAG;
        if (y < strip.top - Plan::NEED - 2 * Plan::REACH || y >= strip.bottom + Plan::NEED) return;
        if (N * (SPLIT - 1) >= CHUNKS && warp.share * N >= CHUNKS) return;
#pragma unroll
        for (int i = 0; i < RUN * N; i++) {
            int p = i / N, n = i % N;
            SUM bias;
            set(bias, Plan::COUNTS_REACH < 0 ? words[n][Plan::BIAS] : 0);
            next_row<Plan::SUMS_REACH>(sums, p, n, bias);
            next_row<Plan::COUNTS_REACH>(counts, p, n, int4{COUNT_BASE, COUNT_BASE, COUNT_BASE, COUNT_BASE});
        }
        sweep<0>(typename Plan::Terms{}, tensors, warp, strip, y);
    }

    template <int REACH, class Sum> __device__ static void next_row(Sum (&rows)[3][RUN][N], int p, int n, Sum start) {
        rows[2][p][n] = REACH > 0 ? rows[1][p][n] : start, rows[1][p][n] = rows[0][p][n], rows[0][p][n] = start;
    }

    template <class Term, int x> __device__ void add(Coordinates warp, int y) {
        if constexpr (Term::BYTES) Term::template add<x>(counts, words, warp, y);
        else Term::template add<x>(sums, words, warp, y);
    }

    // A reach of -1 means that there is no such term.
    __device__ unsigned total(int p, int n, bool lower) const {
        unsigned halves = pair(sums[2][p][n], lower);
        if constexpr (Plan::COUNTS_REACH < 0) return halves;
        unsigned scaled = scaled_pair(counts[2][p][n], lower, words[n] + Plan::SCALES);
        return Plan::SUMS_REACH < 0 ? scaled : add_pair(halves, scaled);
    }

    // Terms with only a centre come last. They are often skips, beside which small products would be rounded away.
    // A pixel is finished a turn after its last product was begun, so that the tensor cores need not wait.
    template <int x, class... Terms>
    __device__ void sweep(List<Terms...> terms, const Tensors& tensors, Coordinates warp, Strip strip, int y) {
        if constexpr (x < RUN + 2) {
            (add<Terms, Terms::WIDE ? x : -1>(warp, y + 1), ...);
            (add<Terms, Terms::WIDE ? -1 : x - 1>(warp, y), ...);
        }
        if constexpr (x >= 3) finish(tensors, warp, strip, y, x - 3);
        if constexpr (x < RUN + 2) sweep<x + 1>(terms, tensors, warp, strip, y);
    }

    __device__ void finish(const Tensors& tensors, Coordinates warp, Strip strip, int y, int p) {
        unsigned width = (unsigned)y < tensors.height ? tensors.width : 0, results[2 * N];
        auto operands = [&](int i) {
            unsigned n = i / 2, first = warp.share * N;
            if (CHUNKS % N) first = min(first, CHUNKS - 1 - n);  // A warp with a chunk to spare makes its last one twice.
            return Operands{total(p, n, i % 2), words[n], tensors, warp.shared, 16 * warp.segment + threadIdx.x / 4, y, i % 2 * 8, p, first, n};
        };
#pragma unroll
        for (int i = 0; i < 2 * N; i++) {
            bool inside = (unsigned)(strip.left + operands(i).column()) < width;
            results[i] = Plan::epilogue(operands(i));
            if (Plan::ZERO_OUTSIDE && !inside) results[i] = 0;
        }
#pragma unroll
        for (int i = 0; i < 2 * N * Into::BYTES; i++) {
            Fraction<Plan::LEAKY> fraction(results[i], words[i / 2] + Plan::LEVELS);
            if (Into::EXACT && i < 2)
                store_shared_word(operands(i).template word<Into>(0, 16 * (Into::CHUNKS - 1)), fraction.halves(), warp.share == 0);
            results[i] = fraction.bytes();
        }
#pragma unroll
        for (int i = 0; i < 2 * N; i++) {
            if constexpr (!Into::BYTES) operands(i).template at<Into>() = results[i];
            else if constexpr (N % 2 || CHUNKS % N) operands(i).template bytes<Into>() = __byte_perm(results[i], 0, 0x20);
            else if (i / 2 % 2 == 0) operands(i).template four_bytes<Into>() = __byte_perm(results[i], results[i + 2], 0x6420);
        }
    }
};
