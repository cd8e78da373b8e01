// A 3 x 3 convolution from 64 channels to 64, with bias and leaky ReLU. Both tensors are half[IN_H][IN_W][64].
//
// There is one block for each multiprocessor, and it is two teams of four warps. A warp keeps the weights of 16 output
// channels in its registers. A team walks down a strip of the picture, and each row that it reads adds to the sums of
// three rows. Row m of a matrix is pixel RUN * m + p of the strip, so one matrix serves taps side by side too.
// Sums are FP16, since GeForce cards make FP32 ones at half the rate.
// `weights` and `bias_slope` are as in conv.cu, with a GROUP of 16.
#include "common.cuh"

constexpr int RUN = 4, STRIP = 16 * RUN, STRIPS = (IN_W + STRIP - 1) / STRIP, TEAM = 128;
typedef Chunk Row[RUN * 17 * 9];

// Pixels that are RUN apart lie 9 chunks apart, which keeps a matrix's rows in different banks.
__device__ constexpr int place(int x) { return (x % RUN * 17 + x / RUN) * 9; }

// Starts to copy the strip's row y, with a pixel more at each end.
__device__ inline void fetch(Row& row, const Chunk* in, int left, int y) {
    unsigned thread = threadIdx.y % 4 * 32 + threadIdx.x;
    in += ((long long)y * IN_W + left - 1) * 8 + thread;
#pragma unroll
    for (unsigned first = 0; first < STRIP + 2; first += TEAM / 8) {
        unsigned x = first + thread / 8;
        if (x < STRIP + 2)
            start_copy(row + place(thread / 8) + place(first) + thread % 8, in + first * 8,
                       (unsigned)y < IN_H && left - 1 + x < IN_W);
    }
}

extern "C" __global__ void __launch_bounds__(256, 1)
conv64(const Chunk* __restrict__ in, const uint2* __restrict__ weights, const float4* __restrict__ bias_slope,
       uint2* __restrict__ out) {
    __shared__ Row rows[2][2];  // For each team, the row in use and the next.
    int lane = threadIdx.x, group = threadIdx.y % 4, team = threadIdx.y / 4, quad = 4 * group + lane % 4;

    uint2 b[3][3][4][2];  // [down][across][16 inputs][8 outputs]
    unsigned bias[2], slope[2];
#pragma unroll
    for (int i = 0; i < 72; i++) b[i / 24][i / 8 % 3][i / 2 % 4][i % 2] = weights[(72 * group + i) * 32 + lane];
#pragma unroll
    for (int n = 0; n < 2; n++) {
        float4 own = bias_slope[2 * quad + n];
        bias[n] = narrow(own.x, own.z), slope[n] = narrow(own.y, own.w);
    }

    // The strips' rows, end to end, are shared out evenly.
    auto share = [](unsigned index) { return (int)((Index)STRIPS * IN_H * index / (2 * gridDim.x)); };
    for (int next = share(2 * blockIdx.x + team), end = share(2 * blockIdx.x + team + 1); next < end;) {
        int left = next / IN_H * STRIP, top = next % IN_H, bottom = min(IN_H, top + end - next);
        next += bottom - top;
        meet_team(team);
        fetch(rows[team][(top - 1) & 1], in, left, top - 1);

        uint2 sums[3][RUN][2] = {};  // of rows y + 1, y and y - 1
#pragma unroll 1
        for (int y = top - 1; y <= bottom; y++) {
            finish_copies();
            meet_team(team);
            if (y < bottom) fetch(rows[team][(y + 1) & 1], in, left, y + 1);
            const Chunk* row = rows[team][y & 1] + place(lane % 16 * RUN) + lane / 16;
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) {
                int p = i / 2, n = i % 2;
                sums[2][p][n] = sums[1][p][n], sums[1][p][n] = sums[0][p][n], sums[0][p][n] = {bias[n], bias[n]};
            }
#pragma unroll
            for (int i = 0; i < 4 * (RUN + 2); i++) {
                int k = i / (RUN + 2), x = i % (RUN + 2);
                uint4 a = load_matrix(row + place(x) + 2 * k);
#pragma unroll
                for (int j = 0; j < 18; j++) {
                    int down = 2 - j / 6, across = j / 2 % 3, n = j % 2, p = x - across;
                    if (p >= 0 && p < RUN) multiply_add(sums[down][p][n], a, b[down][across][k][n]);
                }
            }
            int first = left + lane / 4 * RUN;
            uint2* target = out + ((long long)(y - 1) * IN_W + first) * 16 + quad;
#pragma unroll
            for (int i = 0; i < 2 * RUN; i++) {
                int p = i / 2, x = i % 2 * 8 * RUN + p;
                auto value = [&](int n) { return leaky_pair(i % 2 ? sums[2][p][n].y : sums[2][p][n].x, slope[n]); };
                if (y > top && (IN_W % STRIP == 0 || first + x < IN_W)) target[x * 16] = {value(0), value(1)};
            }
        }
    }
}
