// A tile of an image to Chunk[height][width][CHUNKS], as `InputLayer` in models/lowering/program.py says.
// Past the image's end the tile repeats the edge.
#include "common.cuh"
#include "padding.cuh"

struct Channel {
    int c, dy, dx;
    float scale, shift, outside;
};

extern "C" __global__ void enter(const float* __restrict__ image, int image_width, int image_height, Tile tile,
                                 Chunk* __restrict__ tensor, int width, int height) {
    constexpr Channel channels[8 * CHUNKS] = {CHANNELS};
    if (thread_x() >= width || thread_y() >= height) return;
    float values[8 * CHUNKS] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        Channel own = channels[i];
        int x = padded<PADDING>(ZOOM * thread_x() + own.dx, REPEAT * tile.width) / REPEAT;
        int y = padded<PADDING>(ZOOM * thread_y() + own.dy, REPEAT * tile.height) / REPEAT;
        values[i] = own.outside;
        if (PADDING == ZEROS && ((unsigned)x >= tile.width || (unsigned)y >= tile.height)) continue;
        x = min(tile.left + x, image_width - 1), y = min(tile.top + y, image_height - 1);
        values[i] = own.scale * image[((Index)own.c * image_height + y) * image_width + x] + own.shift;
    }
#pragma unroll
    for (int c = 0; c < CHUNKS; c++) {
        const float* v = values + 8 * c;
        tensor[((Index)thread_y() * width + thread_x()) * CHUNKS + c] =
            {narrow(v[0], v[1]), narrow(v[2], v[3]), narrow(v[4], v[5]), narrow(v[6], v[7])};
    }
}
