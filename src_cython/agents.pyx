"""The agents that learn with a network. They reach the engine through a program's `Handle`."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from simd cimport LANES, ceil_div, load, prefetch, real, round_up, splat, store, vec, vfma
from streams cimport draw
from team cimport flush_denormals, restore_float_mode

include "network/owner.pxi"
include "network/activations.pxi"
include "network/normal.pxi"
include "network/optimizers.pxi"
include "network/handle.pxi"

include "agents/network.pxi"
include "agents/observer.pxi"
include "agents/learner.pxi"
include "agents/deep_q.pxi"
include "agents/reinforce.pxi"
include "agents/evolution.pxi"
