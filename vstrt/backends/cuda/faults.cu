// Real faults, for testing recovery.
#include "intrinsics.cuh"

extern "C" __global__ void stall(int seconds) {
    unsigned long long end = nanoseconds() + seconds * 1000000000ull;
    while (nanoseconds() < end) {}
}

extern "C" __global__ void illegal(int address) { *(volatile int*)(unsigned long long)address = 1; }
