"""The network engine: kernels, losses, optimisers and the minibatch loop.

A `Program` is a list of kernels over tensors that are allocated once. Every thread of a team
runs the same loop; each kernel gives the thread its share of a phase, and a barrier separates the
phases. The parts are included into one module so that they inline into each other.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, fabs, log, pow, sqrt
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memset

from buffers cimport address
from depthwise cimport TO_FILTERS, TO_IMAGE, TO_OUTPUTS, Channelwise, channelwise
from pooled cimport Pooled, pooled_to_bank, pooled_to_image
from rounded cimport PACKING_SIZE, multiply_rounded, pack_right, pairs_in, round_run, store_in_pairs
from simd cimport (
    LANES, add_vectors, at_least, ceil_div, copy_vectors, if_equal, if_greater, lane_sum, load,
    prefetch, real, round_up, splat, store, transpose4, vec, vexp, vfma, vsigmoid, vtanh,
)
from streams cimport draw, draw32
from team cimport (
    Chore, Member, atomic_int, barrier_wait, count_off, flush_denormals, restore_float_mode,
    wall_seconds,
)
from tile cimport EXACT, PANEL, RIGHT_IN_PAIRS, ROUNDED, TILE_ROWS, Product, multiply, product
from winograd cimport (
    BLOCK_SIDE, PATCH_SIDE, POINTS, block_to_points, filters_to_points, patch_to_points,
    points_to_block, points_to_filters,
)

import numpy as np

# These six are also part of the agents' module.
include "network/owner.pxi"
include "network/span.pxi"
include "network/activations.pxi"
include "network/normal.pxi"
include "network/optimizers.pxi"
include "network/handle.pxi"

include "network/step.pxi"
include "network/watch.pxi"
include "network/grid.pxi"
include "network/moments.pxi"
include "network/tensor.pxi"
include "network/parameter.pxi"
include "network/transposed.pxi"
include "network/table.pxi"
include "network/kernel.pxi"
include "network/gradients.pxi"
include "network/linear.pxi"
include "network/dense.pxi"
include "network/sparse.pxi"
include "network/elementwise.pxi"
include "network/noise.pxi"
include "network/reshape.pxi"
include "network/branches.pxi"
include "network/batch_norm.pxi"
include "network/layer_norm.pxi"
include "network/pooling.pxi"
include "network/global_pooling.pxi"
include "network/convolution/patches.pxi"
include "network/convolution/sliding.pxi"
include "network/convolution/direct.pxi"
include "network/convolution/pooled.pxi"
include "network/convolution/narrow.pxi"
include "network/convolution/depthwise.pxi"
include "network/convolution/grouped.pxi"
include "network/convolution/blocks.pxi"
include "network/convolution/winograd.pxi"
include "network/cells.pxi"
include "network/sweep.pxi"
include "network/recurrent.pxi"
include "network/embedding.pxi"
include "network/attention.pxi"
include "network/self_attention.pxi"
include "network/inputs.pxi"
include "network/sequences.pxi"
include "network/losses.pxi"
include "network/program.pxi"
include "network/tasks.pxi"
