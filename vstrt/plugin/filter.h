#pragma once
#define VS_USE_API_42 /* In which a frame's range is `_Range`, as it is for Python. */
#include "VapourSynth4.h"

/* Returns the error, if there is one. That is a key, because VapourSynth would add a traceback to an exception. */
const char *call_python(VSFunction *function, const VSMap *in, VSMap *out, const VSAPI *api);

/* Python makes and frees a state for a foreign thread at every call, such as the callback of each frame that a script
 * asks for, and with it maps and unmaps a stack. A claim that is never released prevents that, for a few kilobytes. */
void keep_thread_state(void);

void create_filter(const char *name, const VSMap *terms, VSMap *out, VSCore *core, const VSAPI *api);
