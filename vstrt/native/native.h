/* What the library's files share. Python mirrors these structs with `struct` formats, and calls through ctypes. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

typedef struct {
    char *data;
    int64_t row_stride, column_stride; /* In bytes. */
    int32_t rows, columns, size, is_float;
} Plane;

/* measure.c. timeline/likeness.py says what these mean. */

enum { CALM = 1, SAME_DRAWING = 2, EQUAL = 4, BRIGHTER = 8, DARKER = 16, QUIET = 32 };

typedef struct {
    double peak, flat, most_change, least_correlation, most_area, most_unmatched, coding_noise, jitter, fade, quiet, slack, leap;
    int32_t sought, planes, main, down, across, side, block, search;
} Rules;

EXPORTED int likeness(const Rules *rules, const Plane *a, const Plane *b);
EXPORTED double change(const Rules *rules, const Plane *a, const Plane *b, double slack, double enough);

/* ring.c. worker/ring.py says what these mean. */

enum { MOST_SOURCES = 64, TEXT = 4000 };
enum { DONE, FAILED, MISUSED, WAITING, CLOSED };

typedef struct {
    int64_t number;
    double t;
    int32_t kind, colour, output, count, left, right, split, unused;
    struct {
        int64_t key; /* The worker gets the slot's token in its place. */
        int32_t slot, colour;
    } sources[MOST_SOURCES];
} Request;

typedef struct {
    int64_t owner;   /* Keys mean the same frames only for one owner. */
    uint64_t ticket; /* 0 unless it holds slots, and has a place in a queue. */
    int32_t device, output_planes, source_planes, unused;
    Request request; /* It may end after its last source. */
} Call;

typedef struct Ring Ring;

/* `planes` are the output's and then each source's. After WAITING, call it again with the same `call`. */
EXPORTED int ring_run(Ring *ring, Call *call, const Plane *planes, char *text, double patience);
