"""The agents that learn with a network. They reach the engine through a program's `Handle`."""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, M_LN2, copysign, exp, fabs, isfinite, log1p, sqrt, tanh
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from simd cimport LANES, ceil_div, load, prefetch, real, round_up, splat, store, vec, vfma
from streams cimport draw
from team cimport Member, barrier_wait, flush_denormals, restore_float_mode

include "network/owner.pxi"
include "network/span.pxi"
include "network/activations.pxi"
include "network/normal.pxi"
include "network/optimizers.pxi"
include "network/handle.pxi"

include "agents/network.pxi"
include "agents/observer.pxi"
include "agents/distributions.pxi"
include "agents/learner.pxi"
include "agents/replay.pxi"
include "agents/deep_q.pxi"
include "agents/reinforce.pxi"
include "agents/evolution.pxi"
include "agents/rollout.pxi"
include "agents/proximal.pxi"
include "agents/soft_actor_critic.pxi"
