/* core.vstrt: VapourSynth loads plugins only from shared libraries, so this one hands each call to Python.
 *
 * A call asks vstrt.plugin.bridge for the implementation, which comes back through `Bridge` as a VapourSynth
 * function. That returns the terms of a filter (see terms.py), which is made here (see filter.c).
 * The library links to nothing but the C runtime, so one build serves every Python from 3.12 on.
 */
#define _GNU_SOURCE
#include <stdio.h>

#include "filter.h"
#include "signatures.h" /* Written by the build: VERSION, and FUNCTIONS as {name, arguments, result}. */

#ifdef _WIN32
#include <windows.h>
#define PYTHON_SYMBOL(name) (void *)GetProcAddress(GetModuleHandleA("python3.dll"), name)
#else
#include <dlfcn.h>
#define PYTHON_SYMBOL(name) dlsym(RTLD_DEFAULT, name)
#endif

void keep_thread_state(void) {
    static _Thread_local int is_kept;
    if (is_kept) return;
    is_kept = 1;
    int (*take_gil)(void) = PYTHON_SYMBOL("PyGILState_Ensure");
    void *(*release_gil_alone)(void) = PYTHON_SYMBOL("PyEval_SaveThread");
    enum { WAS_HELD = 0 };
    if (take_gil() != WAS_HELD) release_gil_alone();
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
    const char *error = call_python(function, in, answer, api);
    if (error)
        api->mapSetError(out, error);
    else if (api->mapGetType(answer, "render") == ptFunction)
        create_filter(name, answer, out, core, api);
    else
        api->copyMap(answer, out);
    if (!api->mapGetError(out) && api->mapNumElements(answer, "num_planes") > 0)
        api->mapSetInt(out, "num_planes", api->mapGetInt(answer, "num_planes", 0, NULL), maReplace);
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
