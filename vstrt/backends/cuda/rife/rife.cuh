// What lies between RIFE's convolution stacks, for a frame padded to PADDED_W x PADDED_H.
//
// A source is Chunk[PADDED_H][PADDED_W][TEXEL]: R, G, B and the encoder's features.
// Block i's output is half[PADDED_H / 4 / SCALE_i][PADDED_W / 4 / SCALE_i][cell]. A cell stands for
// SIDE x SIDE points, still unshuffled: [point][4] flow, then [point][8] carried channels, then [point] mask.
// The flow at a pixel is summed in FP32 from the first DONE outputs wherever it is needed, and never stored.
#pragma once
#include "common.cuh"

constexpr int POINTS = SIDE * SIDE;

__device__ constexpr float scale_of(int block) {
    constexpr float scales[] = {SCALE_0, SCALE_1, SCALE_2, SCALE_3, SCALE_4, SCALE_5, SCALE_6, SCALE_7};
    return scales[block];
}

// Two neighbours along one axis, and the second one's share.
struct Span {
    int low, high;
    float share;
};

__device__ inline Span span_at(float position, int length) {
    position = clamp(position, 0.f, length - 1);
    int low = (int)position;
    return {low, min(low + 1, length - 1), position - low};
}

// Where sample i falls in a source whose samples are `step` times as dense, as in PyTorch's bilinear resize.
__device__ inline Span resized(int i, float step, int length) { return span_at((i + .5f) * step - .5f, length); }

__device__ inline float mix(float a, float b, float share) { return a + (b - a) * share; }

__device__ inline float4 mix(float4 a, float4 b, float s) {
    return {mix(a.x, b.x, s), mix(a.y, b.y, s), mix(a.z, b.z, s), mix(a.w, b.w, s)};
}

__device__ inline Chunk mix(Chunk a, Chunk b, float share) {
    unsigned s = narrow(share, share);
    return {mix_pair(a.x, b.x, s), mix_pair(a.y, b.y, s), mix_pair(a.z, b.z, s), mix_pair(a.w, b.w, s)};
}

__device__ inline float4 widen(uint2 bits) {
    float2 first = widen(bits.x), second = widen(bits.y);
    return {first.x, first.y, second.x, second.y};
}

template <class Read>
__device__ inline auto bilinear(Span x, Span y, Read read) {
    return mix(mix(read(x.low, y.low), read(x.high, y.low), x.share),
               mix(read(x.low, y.high), read(x.high, y.high), x.share), y.share);
}

// The points along one side of a block's output.
template <int BLOCK> __device__ inline int shrunk(unsigned length) {
    constexpr unsigned QUARTERS = scale_of(BLOCK) * 16 / SIDE;
    return 4 * length / QUARTERS;
}

// Channel group `group` (0 flow, 1 carried, 2 mask) of block BLOCK's output, brought to full size, at one pixel.
template <int BLOCK, int GROUP_INDEX, class Load>
__device__ inline auto upsampled(const half* output, int x, int y, Load load) {
    constexpr float UP = scale_of(BLOCK) * 4 / SIDE;
    int W = shrunk<BLOCK>(PADDED_W), H = shrunk<BLOCK>(PADDED_H);
    constexpr int CARRY = BLOCK + 1 < BLOCKS ? CARRIED : 0;
    constexpr int CELL = (POINTS * (5 + CARRY) + 15) / 16 * 16;
    constexpr int START = GROUP_INDEX == 0 ? 0 : POINTS * (GROUP_INDEX == 1 ? 4 : 4 + CARRY);
    constexpr int COUNT = GROUP_INDEX == 0 ? 4 : GROUP_INDEX == 1 ? 8 : 1;
    auto read = [&](unsigned i, unsigned j) {
        return load(output + START + (j / SIDE * ((unsigned)W / SIDE * CELL) + j % SIDE * (SIDE * COUNT)) +
                    (i / SIDE * CELL + i % SIDE * COUNT));
    };
    if constexpr (UP == 1) return read(x, y);
    else return bilinear(resized(x, 1 / UP, W), resized(y, 1 / UP, H), read);
}

// All that differs from one frame to the next, so that a stream replays one CUDA graph for every frame.
struct Choice {
    long long sources[2];  // in bytes from this struct, by which the compiler knows them for global memory
    float timestep;
};

struct Estimate {
    const Choice* __restrict__ choice;
    const half* __restrict__ outputs[8];

    __device__ const Chunk* source(int side) const { return (const Chunk*)((const char*)choice + choice->sources[side]); }

    template <int BLOCK = DONE - 1>
    __device__ float4 flow(int x, int y) const {
        if constexpr (BLOCK < 0) {
            return {0.f, 0.f, 0.f, 0.f};
        } else {
            constexpr float UP = scale_of(BLOCK) * 4 / SIDE;
            float4 sum = flow<BLOCK - 1>(x, y);
            float4 step = upsampled<BLOCK, 0>(outputs[BLOCK], x, y, [](const half* at) { return widen(*(const uint2*)at); });
            return {sum.x + UP * step.x, sum.y + UP * step.y, sum.z + UP * step.z, sum.w + UP * step.w};
        }
    }

    template <int BLOCK = DONE - 1>
    __device__ float mask(int x, int y) const {
        if constexpr (BLOCK < 0) {
            return 0.f;
        } else {
            float own = upsampled<BLOCK, 2>(outputs[BLOCK], x, y, [](const half* at) { return (float)*at; });
            return MASK_ACCUMULATES ? own + mask<BLOCK - 1>(x, y) : own;
        }
    }

    template <int BLOCK = DONE - 1>
    __device__ Chunk carried(int x, int y) const {
        if constexpr (BLOCK < 0) return {};
        else return upsampled<BLOCK, 1>(outputs[BLOCK], x, y, [](const half* at) { return *(const Chunk*)at; });
    }

    // Chunk c of a source, at a pixel plus its flow.
    template <class Load>
    __device__ auto warp(int side, int c, int x, int y, float4 flow, Load load) const {
        Span across = span_at(x + (side ? flow.z : flow.x), PADDED_W);
        Span down = span_at(y + (side ? flow.w : flow.y), PADDED_H);
        const Chunk* texels = source(side);
        return bilinear(across, down, [&](unsigned i, unsigned j) { return load(texels + (j * PADDED_W + i) * TEXEL + c); });
    }
};
