#!/usr/bin/env bash
# The kernel tests under AddressSanitizer and UBSan, with Numba's bounds checks on. Needs GCC.
# It builds this CPU's best instruction set, or FASTML_BUILD_ISAS, in a copy of the sources.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
best='from fastml.runtime.cpu import supported_isas; print(supported_isas()[0])'
FASTML_BUILD_ISAS=${FASTML_BUILD_ISAS:-$("$python" -c "$best")}
export FASTML_BUILD_ISAS

tools/copy_sources.sh build/sanitize
cd build/sanitize
sanitizers="-fsanitize=address,undefined -fno-sanitize-recover=all"
FASTML_CFLAGS="$sanitizers -O1 -g1 -fno-omit-frame-pointer" LDFLAGS=$sanitizers \
    "$python" setup.py --quiet build_ext --inplace

# Python is not instrumented, so the runtime is preloaded, and its leaks at exit are not ours.
sanitized() {
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
        NUMBA_BOUNDSCHECK=1 "$python" -m pytest --capture=sys "$@"
}

if (($#)); then
    sanitized -m kernel "$@"
else
    sanitized -m "kernel and not alone" --numprocesses=auto --maxprocesses=4 --dist=worksteal
    sanitized -m "kernel and alone"
fi
