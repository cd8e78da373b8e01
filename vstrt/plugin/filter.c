/* A filter on the terms that Python gives (see terms.py). It holds no rule of its own.
 *
 * For each output frame it gathers the facts, and asks Python what to do. Python marks an answer that follows from the
 * facts alone, and that one is remembered. So a steady clip soon needs neither Python nor the GIL.
 */
#include "filter.h"

#include <stdlib.h>
#include <string.h>

#include "../native/native.h"
#include "../native/system.h"

enum { PAIRS = 128, MEMORIES = 8192, MOST_WATCHED = 32 };

typedef struct {
    Lock lock;
    int next, likeness; /* Of source frame `next` to the one before it. */
} Pair;

typedef struct {
    VSMap *answer;
    int count;
    int64_t facts[];
} Memory;

typedef struct {
    VSVideoInfo info;
    VSMap *terms; /* `firsts` and `watched` point into it. */
    VSFunction *render;
    int64_t factor_num, factor_den; /* Output frame n starts in source frame n / factor. */
    const int64_t *firsts;          /* Or, if not NULL, in the last source frame i with firsts[i] <= n. */
    int before, after;              /* The neighbours of that frame which `render` gets too. */
    int source_frames, clip_count, watched_count;
    const char *watched[MOST_WATCHED];
    Rules rules;
    Pair pairs[PAIRS];
    Lock remembering;
    Memory *memories[MEMORIES];
    VSFilterDependency clips[];
} Filter;

const char *call_python(VSFunction *function, const VSMap *in, VSMap *out, const VSAPI *api) {
    int missing;
    api->callFunction(function, in, out);
    return api->mapGetError(out) ? api->mapGetError(out) : api->mapGetData(out, "error", 0, &missing);
}

/* Returns where the next frame's planes go. */
static Plane *describe(const VSFrame *frame, Plane *planes, const VSAPI *api) {
    const VSVideoFormat *format = api->getVideoFrameFormat(frame);
    for (int i = 0; i < format->numPlanes; i++)
        *planes++ = (Plane){(char *)api->getReadPtr(frame, i), api->getStride(frame, i), format->bytesPerSample,
                            api->getFrameHeight(frame, i), api->getFrameWidth(frame, i), format->bytesPerSample,
                            format->sampleType == stFloat};
    return planes;
}

/* The likeness of frames[0] and frames[1], which is source frame `next`. The first thread to ask measures it. */
static int measured(Filter *filter, const VSFrame **frames, int next, const VSAPI *api) {
    Pair *pair = &filter->pairs[next % PAIRS];
    lock(&pair->lock);
    if (pair->next != next) {
        Plane a[3], b[3];
        describe(frames[0], a, api), describe(frames[1], b, api);
        pair->next = next, pair->likeness = likeness(&filter->rules, a, b);
    }
    int found = pair->likeness;
    unlock(&pair->lock);
    return found;
}

/* The newest pair goes first, while other threads finish the older ones. */
static void gather(Filter *filter, const VSFrame **frames, int first, int count, int64_t *facts, const VSAPI *api) {
    for (int i = count - 1; i >= 0; i--) {
        int64_t *fact = facts + i * (filter->watched_count + 1);
        const VSMap *props = api->getFramePropertiesRO(frames[i]);
        for (int k = 0, error; k < filter->watched_count; k++) {
            int64_t value = api->mapGetInt(props, filter->watched[k], 0, &error);
            *fact++ = !error ? value : INT64_MIN + (error == peType);
        }
        *fact = i + 1 < count ? measured(filter, frames + i, first + i + 1, api) : 0;
    }
}

/* Facts that differ in their first number alone lie side by side, so the steps of a rate do not collide. */
static Memory **place_of(Filter *filter, const int64_t *facts, int count) {
    uint64_t hash = 0;
    for (int i = 1; i < count; i++) hash = (hash ^ hash >> 29 ^ (uint64_t)facts[i]) * 0x9e3779b97f4a7c15u;
    return &filter->memories[((hash >> 32) + (uint64_t)facts[0]) % MEMORIES];
}

static int recall(Filter *filter, const int64_t *facts, int count, VSMap *answer, const VSAPI *api) {
    Memory **place = place_of(filter, facts, count);
    lock(&filter->remembering);
    int known = *place && (*place)->count == count && !memcmp((*place)->facts, facts, count * sizeof *facts);
    if (known) api->copyMap((*place)->answer, answer);
    unlock(&filter->remembering);
    return known;
}

static void forget(Memory *memory, const VSAPI *api) {
    if (memory) api->freeMap(memory->answer);
    free(memory);
}

static void remember(Filter *filter, const int64_t *facts, int count, const VSMap *answer, const VSAPI *api) {
    Memory *memory = malloc(sizeof *memory + count * sizeof *facts), **place = place_of(filter, facts, count);
    if (!memory) return;
    *memory = (Memory){api->createMap(), count};
    memcpy(memory->facts, facts, count * sizeof *facts);
    api->copyMap(answer, memory->answer);
    api->mapDeleteKey(memory->answer, "picture");
    lock(&filter->remembering);
    forget(*place, api);
    *place = memory;
    unlock(&filter->remembering);
}

/* Has the worker make the picture of a remembered answer. On any trouble it is for Python to say what that was. */
static int carry(const Filter *filter, VSMap *answer, int n, int own, const VSFrame **around, VSCore *core,
                 const VSAPI *api) {
    int missing, status;
    const char *packed = api->mapGetData(answer, "call", 0, &missing);
    if (missing) return 1;
    Call call;
    memcpy(&call, packed, api->mapGetDataSize(answer, "call", 0, NULL));
    VSFrame *picture = api->newVideoFrame(&filter->info.format, filter->info.width, filter->info.height, NULL, core);
    Plane planes[3 * (1 + MOST_SOURCES)], *next = describe(picture, planes, api);
    for (int i = 0; i < call.request.count; i++) {
        next = describe(around[call.request.sources[i].key], next, api);
        call.request.sources[i].key += own;
    }
    call.request.number = n;
    Ring *ring = (Ring *)(intptr_t)api->mapGetInt(answer, "ring", 0, NULL);
    while ((status = ring_run(ring, &call, planes, NULL, 0.1)) == WAITING) {}
    api->mapConsumeFrame(answer, "picture", picture, maReplace);
    return status == DONE;
}

/* The output frame: the source frame in which it starts, changed as the answer says. */
static const VSFrame *assembled(const Filter *filter, VSMap *answer, const VSFrame *source, VSCore *core,
                                const VSAPI *api) {
    int missing;
    const VSFrame *picture = api->mapGetFrame(answer, "picture", 0, &missing), *shown = picture ? picture : source;
    VSFrame *frame = api->newVideoFrame2(&filter->info.format, filter->info.width, filter->info.height,
                                         (const VSFrame *[]){shown, shown, shown}, (int[]){0, 1, 2}, source, core);
    api->freeFrame(picture);
    VSMap *props = api->getFramePropertiesRW(frame);
    for (int i = 0; i < api->mapNumElements(answer, "drop"); i++)
        api->mapDeleteKey(props, api->mapGetData(answer, "drop", i, NULL));
    double later = api->mapGetFloat(answer, "later", 0, &missing);
    double start = api->mapGetFloat(props, "_AbsoluteTime", 0, &missing);
    if (missing == peType) start = (double)api->mapGetInt(props, "_AbsoluteTime", 0, &missing);
    if (later && !missing) api->mapSetFloat(props, "_AbsoluteTime", start + later, maReplace);
    static const char *const ours[] = {"picture", "drop", "later", "again", "call", "ring"};
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) api->mapDeleteKey(answer, ours[i]);
    api->copyMap(answer, props);
    return frame;
}

/* The source frame in which output frame n starts. */
static int own_frame(const Filter *filter, int n) {
    if (!filter->firsts) return (int)((__int128)n * filter->factor_den / filter->factor_num);
    int low = 0, high = filter->source_frames;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(filter->firsts[middle] <= n ? &low : &high) = middle;
    }
    return low;
}

static const VSFrame *VS_CC get_frame(int n, int reason, void *data, void **state, VSFrameContext *context,
                                      VSCore *core, const VSAPI *api) {
    (void)state;
    Filter *filter = data;
    int own = own_frame(filter, n), first = own > filter->before ? own - filter->before : 0;
    int last = filter->source_frames - own > filter->after ? own + filter->after : filter->source_frames - 1;
    int count = last - first + 1, all = count * filter->clip_count, known = 3 + count * (filter->watched_count + 1);
    if (reason == arInitial)
        for (int i = 0; i < all; i++) api->requestFrameFilter(first + i % count, filter->clips[i / count].source, context);
    if (reason != arAllFramesReady) return NULL;

    keep_thread_state();
    const VSFrame *frames[all], *frame = NULL;
    for (int i = 0; i < all; i++) frames[i] = api->getFrameFilter(first + i % count, filter->clips[i / count].source, context);
    int64_t facts[known];
    facts[0] = (int64_t)((__int128)n * filter->factor_den % filter->factor_num), facts[1] = own - first, facts[2] = last - own;
    gather(filter, frames, first, count, facts + 3, api);

    VSMap *answer = api->createMap();
    const char *error = NULL;
    if (!recall(filter, facts, known, answer, api) || !carry(filter, answer, n, own, frames + own - first, core, api)) {
        VSMap *question = api->createMap();
        api->mapSetInt(question, "number", n, maReplace);
        api->mapSetInt(question, "first", first, maReplace);
        api->mapSetIntArray(question, "facts", facts, known);
        for (int i = 0; i < all; i++) api->mapSetFrame(question, "frames", frames[i], maAppend);
        api->clearMap(answer);
        error = call_python(filter->render, question, answer, api);
        api->freeMap(question);
        if (!error && api->mapNumElements(answer, "again") > 0) remember(filter, facts, known, answer, api);
    }
    if (error) api->setFilterError(error, context);
    else frame = assembled(filter, answer, frames[own - first], core, api);
    api->freeMap(answer);
    for (int i = 0; i < all; i++) api->freeFrame(frames[i]);
    return frame;
}

static void VS_CC free_filter(void *data, VSCore *core, const VSAPI *api) {
    (void)core;
    Filter *filter = data;
    for (int i = 0; i < MEMORIES; i++) forget(filter->memories[i], api);
    api->freeMap(filter->terms);
    api->freeFunction(filter->render);
    for (int c = 0; c < filter->clip_count; c++) api->freeNode(filter->clips[c].source);
    free(filter);
}

void create_filter(const char *name, const VSMap *given, VSMap *out, VSCore *core, const VSAPI *api) {
#define TERM(key) api->mapGetInt(given, key, 0, NULL)
    int count = api->mapNumElements(given, "clips"), missing;
    Filter *filter = calloc(1, sizeof(Filter) + count * sizeof(VSFilterDependency));
    if (!filter) {
        api->mapSetError(out, "vstrt: out of memory");
        return;
    }
    VSMap *terms = filter->terms = api->createMap();
    api->copyMap(given, terms);
    filter->info = (VSVideoInfo){.fpsNum = TERM("fps_num"), .fpsDen = TERM("fps_den"), .width = (int)TERM("width"),
                                 .height = (int)TERM("height"), .numFrames = (int)TERM("length")};
    api->getVideoFormatByID(&filter->info.format, (uint32_t)TERM("format"), core);
    filter->render = api->mapGetFunction(terms, "render", 0, NULL);
    filter->factor_num = TERM("factor_num"), filter->factor_den = TERM("factor_den");
    filter->firsts = api->mapGetIntArray(terms, "firsts", &missing);
    filter->before = (int)TERM("before"), filter->after = (int)TERM("after"), filter->clip_count = count;
    for (int i = 0; i < api->mapNumElements(terms, "watched") && i < MOST_WATCHED; i++)
        filter->watched[filter->watched_count++] = api->mapGetData(terms, "watched", i, NULL);
    const char *rules = api->mapGetData(terms, "rules", 0, &missing);
    if (rules) memcpy(&filter->rules, rules, sizeof(Rules));
    for (int i = 0; i < PAIRS; i++) lock_init(&filter->pairs[i].lock);
    lock_init(&filter->remembering);
    int pattern = filter->before || filter->after ? rpGeneral : rpStrictSpatial;
    for (int c = 0; c < count; c++)
        filter->clips[c] = (VSFilterDependency){api->mapGetNode(terms, "clips", c, NULL), pattern};
    filter->source_frames = api->getVideoInfo(filter->clips[0].source)->numFrames;
    api->createVideoFilter(out, name, &filter->info, get_frame, free_filter, fmParallel, filter->clips, count, filter,
                           core);
#undef TERM
}
