"""The network engine: layers, losses, optimisers, the minibatch loop and the learning agents.

A `Program` is a chain of layers over tensors that are allocated once. Every thread of a team
runs the same loop; each layer gives the thread its share of a phase, and a barrier separates the
phases. The parts are included into one module so that they inline into each other.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY, cos, fabs, log, logf, pow, sin, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from buffers cimport address
from pooled cimport Pooled, pooled_to_bank, pooled_to_image
from simd cimport (
    LANES, add_vectors, at_least, ceil_div, copy_vectors, if_equal, if_greater, lane_max, lane_sum,
    load, prefetch, quick_sqrt, real, round_up, splat, store, transpose4, vec, vexp, vfma, vsigmoid,
    vsqrt, vtanh,
)
from streams cimport draw, draw32
from team cimport Member, atomic_int, barrier_wait, count_off, flush_denormals, restore_float_mode
from tile cimport PANEL, TILE_ROWS, Product, multiply, product

import numpy as np

from fastml.runtime.memory import aligned_zeros

include "network/step.pxi"
include "network/activations.pxi"
include "network/tensor.pxi"
include "network/optimizers.pxi"
include "network/parameter.pxi"
include "network/layer.pxi"
include "network/gradients.pxi"
include "network/dense.pxi"
include "network/elementwise.pxi"
include "network/reshape.pxi"
include "network/batch_norm.pxi"
include "network/pooling.pxi"
include "network/patches.pxi"
include "network/convolution.pxi"
include "network/cells.pxi"
include "network/sweep.pxi"
include "network/recurrent.pxi"
include "network/embedding.pxi"
include "network/decoder.pxi"
include "network/inputs.pxi"
include "network/sequences.pxi"
include "network/losses.pxi"
include "network/program.pxi"
include "network/tasks.pxi"

include "agents/observer.pxi"
include "agents/learner.pxi"
include "agents/deep_q.pxi"
include "agents/reinforce.pxi"
include "agents/evolution.pxi"
