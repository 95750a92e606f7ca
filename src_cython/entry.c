/* The entry point of each build of a kernel; setup.py names ENTRY and CYTHON_ENTRY.
 *
 * Tools that inspect a package import all its modules, and Cython's own initialisation is compiled
 * to vector instructions too. So a build that this CPU cannot run must refuse before that starts. */
#include <Python.h>

#include "cpu.h"

#if defined(__AVX512F__)
#define CPU_RUNS_BUILD CPU_HAS_AVX512
#elif defined(__AVX2__)
#define CPU_RUNS_BUILD CPU_HAS_AVX2
#else
#define CPU_RUNS_BUILD 1
#endif

PyMODINIT_FUNC CYTHON_ENTRY(void);

PyMODINIT_FUNC ENTRY(void) {
    if (!CPU_RUNS_BUILD) {
        PyErr_SetString(PyExc_ImportError,
                        "this CPU lacks the instruction set of this build of fastml's kernels; "
                        "fastml.show_config() lists those that it supports");
        return NULL;
    }
    return CYTHON_ENTRY();
}
