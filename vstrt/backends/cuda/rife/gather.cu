// Writes an Input out as Chunk[IN_H][IN_W][CHUNKS], for an engine to read.
#include INPUT

extern "C" __global__ void gather(Input input, Chunk* __restrict__ tensor) {
    int x = thread_x(), y = thread_y();
    if (x >= IN_W || y >= IN_H) return;
    Chunk pixel[CHUNKS];
    input(x, y, pixel);
    for (int c = 0; c < CHUNKS; c++) tensor[((Index)y * IN_W + x) * CHUNKS + c] = pixel[c];
}
