// The Input of RIFE's block number DONE. A pixel is: A's texel warped, B's texel warped,
// a chunk of (flow / scale, timestep, mask, 0, 0), and a chunk of carried channels if there are any.
// With CUTS_TIMESTEP, the timestep is zero past TIMESTEP_W x TIMESTEP_H.
// Only the points that the downsample reads are warped.
#pragma once
#include "rife.cuh"

struct Input {
    Estimate estimate;

    struct Pixel {
        Chunk chunks[SLICE];
        float4 flow;
        float mask;
    };

    __device__ Pixel at(int x, int y) const {
        Pixel pixel = {};
        pixel.flow = estimate.flow(x, y), pixel.mask = estimate.mask(x, y);
#pragma unroll
        for (int c = 0; c < 2 * TEXEL; c++) {
            pixel.chunks[c] = DONE ? estimate.warp(c / TEXEL, c % TEXEL, x, y, pixel.flow, [](const Chunk* at) { return *at; })
                                   : estimate.source(c / TEXEL)[(y * PADDED_W + x) * TEXEL + c % TEXEL];
        }
        if constexpr (CARRIED && DONE) pixel.chunks[SLICE - 1] = estimate.carried(x, y);
        return pixel;
    }

    __device__ friend Pixel mix(Pixel a, const Pixel& b, float share) {
        for (int c = 0; c < SLICE; c++) a.chunks[c] = mix(a.chunks[c], b.chunks[c], share);
        a.flow = mix(a.flow, b.flow, share), a.mask = mix(a.mask, b.mask, share);
        return a;
    }

    __device__ void operator()(int x, int y, Chunk* out) const {
        constexpr float SCALE = scale_of(DONE);
        Pixel pixel = SCALE == 1 ? at(x, y)
                                 : bilinear(resized(x, SCALE, PADDED_W), resized(y, SCALE, PADDED_H),
                                            [&](int i, int j) { return at(i, j); });
        for (int c = 0; c < SLICE; c++) out[c] = pixel.chunks[c];
        float timestep = estimate.choice->timestep;
        if constexpr (CUTS_TIMESTEP)
            timestep *= bilinear(resized(x, SCALE, PADDED_W), resized(y, SCALE, PADDED_H),
                                 [](int i, int j) { return i < TIMESTEP_W && j < TIMESTEP_H ? 1.f : 0.f; });
        out[2 * TEXEL] = {narrow(pixel.flow.x / SCALE, pixel.flow.y / SCALE),
                          narrow(pixel.flow.z / SCALE, pixel.flow.w / SCALE), narrow(timestep, pixel.mask), 0u};
    }
};
