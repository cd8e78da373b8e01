/* core.vstrt: VapourSynth loads plugins only from shared libraries, so this one hands each call to Python.
 *
 * A call asks vstrt.plugin.bridge for the implementation, which comes back through `Bridge` as a VapourSynth
 * function. That returns the terms of a filter (see recipe.py), which is made here in mode fmParallel.
 * The library links to nothing but the C runtime, so one build serves every Python from 3.12 on.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "VapourSynth4.h"
#include "signatures.h" /* Written by the build: VERSION, and FUNCTIONS as {name, arguments, result}. */

#ifdef _WIN32
#include <windows.h>
#define PYTHON_SYMBOL(name) (void *)GetProcAddress(GetModuleHandleA("python3.dll"), name)
#else
#include <dlfcn.h>
#define PYTHON_SYMBOL(name) dlsym(RTLD_DEFAULT, name)
#endif

typedef struct {
    VSVideoInfo info;
    VSFunction *render;
    int64_t factor_num, factor_den; /* Output frame n starts in source frame n / factor. */
    int *firsts;                    /* Or, if not NULL, in the last source frame i with firsts[i] <= n. */
    int before, after;              /* The neighbours of that frame which `render` gets too. */
    int pass_through;               /* A frame that starts with a source frame is that frame. */
    int source_frames, clip_count;
    VSFilterDependency clips[];
} Filter;

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* The same planes, with the duration divided by the factor. */
static const VSFrame *passed_through(const Filter *filter, const VSFrame *source, VSCore *core, const VSAPI *api) {
    VSFrame *frame = api->copyFrame(source, core);
    VSMap *props = api->getFramePropertiesRW(frame);
    int missing;
    int64_t num = api->mapGetInt(props, "_DurationNum", 0, &missing);
    int64_t den = api->mapGetInt(props, "_DurationDen", 0, &missing);
    if (num > 0 && den > 0) {
        int64_t shared = common_divisor(num, den);
        int64_t above = common_divisor(num / shared, filter->factor_num);
        int64_t below = common_divisor(den / shared, filter->factor_den);
        num = num / shared / above * (filter->factor_den / below);
        den = den / shared / below * (filter->factor_num / above);
    } else {
        num = filter->info.fpsDen;
        den = filter->info.fpsNum;
    }
    if (num > 0 && den > 0) {
        api->mapSetInt(props, "_DurationNum", num, maReplace);
        api->mapSetInt(props, "_DurationDen", den, maReplace);
    }
    api->freeFrame(source);
    return frame;
}

/* The planes of answer["picture"], with the properties of `source`, less answer["drop"], plus its other keys. */
static const VSFrame *assembled(const Filter *filter, VSMap *answer, const VSFrame *source, VSCore *core,
                                const VSAPI *api) {
    const VSFrame *picture = api->mapGetFrame(answer, "picture", 0, NULL);
    VSFrame *frame = api->newVideoFrame2(&filter->info.format, filter->info.width, filter->info.height,
                                         (const VSFrame *[]){picture, picture, picture}, (int[]){0, 1, 2}, source, core);
    VSMap *props = api->getFramePropertiesRW(frame);
    for (int i = 0; i < api->mapNumElements(answer, "drop"); i++)
        api->mapDeleteKey(props, api->mapGetData(answer, "drop", i, NULL));
    api->mapDeleteKey(answer, "drop");
    api->mapDeleteKey(answer, "picture");
    api->copyMap(answer, props);
    api->freeFrame(picture);
    api->freeFrame(source);
    return frame;
}

/* Calls a Python function. Its failure is a key, because VapourSynth would add a traceback to an exception. */
static const char *call(VSFunction *function, const VSMap *in, VSMap *out, const VSAPI *api) {
    int missing;
    api->callFunction(function, in, out);
    return api->mapGetError(out) ? api->mapGetError(out) : api->mapGetData(out, "error", 0, &missing);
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
    const Filter *filter = data;
    int own = own_frame(filter, n), first = own, last = own;
    int passes = filter->pass_through && (__int128)n * filter->factor_den % filter->factor_num == 0;
    if (!passes) {
        first = own > filter->before ? own - filter->before : 0;
        last = filter->source_frames - own > filter->after ? own + filter->after : filter->source_frames - 1;
    }
    if (reason == arInitial)
        for (int c = 0; c < filter->clip_count; c++)
            for (int i = first; i <= last; i++) api->requestFrameFilter(i, filter->clips[c].source, context);
    if (reason != arAllFramesReady) return NULL;
    if (passes) return passed_through(filter, api->getFrameFilter(own, filter->clips[0].source, context), core, api);

    VSMap *question = api->createMap(), *answer = api->createMap();
    api->mapSetInt(question, "number", n, maReplace);
    api->mapSetInt(question, "first", first, maReplace);
    for (int c = 0; c < filter->clip_count; c++)
        for (int i = first; i <= last; i++)
            api->mapConsumeFrame(question, "frames", api->getFrameFilter(i, filter->clips[c].source, context), maAppend);
    const char *error = call(filter->render, question, answer, api);
    const VSFrame *frame = NULL;
    if (error)
        api->setFilterError(error, context);
    else
        frame = assembled(filter, answer, api->mapGetFrame(question, "frames", own - first, NULL), core, api);
    api->freeMap(question);
    api->freeMap(answer);
    return frame;
}

static void VS_CC free_filter(void *data, VSCore *core, const VSAPI *api) {
    (void)core;
    Filter *filter = data;
    api->freeFunction(filter->render);
    for (int c = 0; c < filter->clip_count; c++) api->freeNode(filter->clips[c].source);
    free(filter);
}

static void create_filter(const char *name, const VSMap *recipe, VSMap *out, VSCore *core, const VSAPI *api) {
#define TERM(key) api->mapGetInt(recipe, key, 0, NULL)
    int count = api->mapNumElements(recipe, "clips"), listed = api->mapNumElements(recipe, "firsts");
    size_t size = sizeof(Filter) + count * sizeof(VSFilterDependency);
    Filter *filter = malloc(size + (listed > 0 ? listed * sizeof(int) : 0));
    if (!filter) {
        api->mapSetError(out, "vstrt: out of memory");
        return;
    }
    *filter = (Filter){
        .info = {.fpsNum = TERM("fps_num"), .fpsDen = TERM("fps_den"), .width = (int)TERM("width"),
                 .height = (int)TERM("height"), .numFrames = (int)TERM("length")},
        .render = api->mapGetFunction(recipe, "render", 0, NULL),
        .factor_num = TERM("factor_num"), .factor_den = TERM("factor_den"),
        .before = (int)TERM("before"), .after = (int)TERM("after"),
        .pass_through = (int)TERM("pass_through"), .clip_count = count,
    };
    if (listed > 0) filter->firsts = (int *)((char *)filter + size);
    for (int i = 0; i < listed; i++) filter->firsts[i] = (int)api->mapGetInt(recipe, "firsts", i, NULL);
    api->getVideoFormatByID(&filter->info.format, (uint32_t)TERM("format"), core);
    int pattern = filter->before || filter->after ? rpGeneral : rpStrictSpatial;
    for (int c = 0; c < count; c++)
        filter->clips[c] = (VSFilterDependency){api->mapGetNode(recipe, "clips", c, NULL), pattern};
    filter->source_frames = api->getVideoInfo(filter->clips[0].source)->numFrames;
    api->createVideoFilter(out, name, &filter->info, get_frame, free_filter, fmParallel, filter->clips, count, filter,
                           core);
#undef TERM
}

/* Where Bridge puts the function. It is set only during a call, so no state outlives one and reloads are safe. */
static _Thread_local VSFunction **awaited;

static void VS_CC bridge(const VSMap *in, VSMap *out, void *data, VSCore *core, const VSAPI *api) {
    (void)data, (void)core;
    if (awaited && !*awaited)
        *awaited = api->mapGetFunction(in, "function", 0, NULL);
    else
        api->mapSetError(out, "vstrt.Bridge is private to vstrt; use RIFE, Upscale, Enhance or Model");
}

/* The implementation of a public function, or NULL with the reason in `why`. */
static VSFunction *implementation(const char *name, char *why, size_t size) {
    int (*is_initialized)(void) = PYTHON_SYMBOL("Py_IsInitialized");
    void *(*raised)(void) = PYTHON_SYMBOL("PyErr_GetRaisedException");
    if (!is_initialized || !raised || !is_initialized()) {
        snprintf(why, size, "vstrt.%s must be called from a script on Python 3.12 or later", name);
        return NULL;
    }
    int (*take_gil)(void) = PYTHON_SYMBOL("PyGILState_Ensure");
    void (*release_gil)(int) = PYTHON_SYMBOL("PyGILState_Release");
    void *(*import)(const char *) = PYTHON_SYMBOL("PyImport_ImportModule");
    void *(*call_method)(void *, const char *, const char *, ...) = PYTHON_SYMBOL("PyObject_CallMethod");
    void *(*to_text)(void *) = PYTHON_SYMBOL("PyObject_Repr");
    const char *(*to_utf8)(void *, void *) = PYTHON_SYMBOL("PyUnicode_AsUTF8AndSize");
    void (*release)(void *) = PYTHON_SYMBOL("Py_DecRef");

    VSFunction *function = NULL;
    int gil = take_gil();
    void *module = import("vstrt.plugin.bridge");
    awaited = &function;
    release(module ? call_method(module, "offer", "s", name) : NULL);
    awaited = NULL;
    if (!function) {
        void *exception = raised(), *text = to_text(exception);
        const char *reason = text ? to_utf8(text, NULL) : NULL;
        snprintf(why, size, "vstrt.%s cannot load its Python package (%s); install vstrt again where VapourSynth is",
                 name, reason ? reason : "no reason given");
        release(raised());
        release(text);
        release(exception);
    }
    release(module);
    release_gil(gil);
    return function;
}

static void VS_CC public_function(const VSMap *in, VSMap *out, void *name, VSCore *core, const VSAPI *api) {
    char why[1024];
    VSFunction *function = implementation(name, why, sizeof why);
    if (!function) {
        api->mapSetError(out, why);
        return;
    }
    VSMap *answer = api->createMap();
    const char *error = call(function, in, answer, api);
    if (error)
        api->mapSetError(out, error);
    else if (api->mapGetType(answer, "render") == ptFunction)
        create_filter(name, answer, out, core, api);
    else
        api->copyMap(answer, out);
    api->freeMap(answer);
    api->freeFunction(function);
}

VS_EXTERNAL_API(void) VapourSynthPluginInit2(VSPlugin *plugin, const VSPLUGINAPI *api) {
    static const struct { const char *name, *arguments, *result; } functions[] = {FUNCTIONS};
    api->configPlugin("org.vstrt.python", "vstrt", "Frame interpolation and upscaling on TensorRT", VERSION,
                      VAPOURSYNTH_API_VERSION, 0, plugin);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        api->registerFunction(functions[i].name, functions[i].arguments, functions[i].result, public_function,
                              (void *)functions[i].name, plugin);
    api->registerFunction("Bridge", "function:func;", "", bridge, NULL, plugin);
}
