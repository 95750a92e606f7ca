"""Numbering and grouping of integer keys, in linear time. Built once: it has no vector code."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

import numpy as np

from streams cimport draw


cdef extern from * nogil:
    void fetch "__builtin_prefetch"(const void* line)

cdef enum:
    KEYS_AHEAD = 16

ctypedef fused word:
    uint32_t
    uint64_t

cdef struct Slot:
    int64_t key
    int64_t number  # counted from 1, so that a slot of zeros is free


cdef inline Slot* find(Slot* slots, uint64_t mask, int64_t key) noexcept nogil:
    cdef uint64_t at = draw(key, 0) & mask
    while slots[at].number and slots[at].key != key:
        at = (at + 1) & mask
    return slots + at


@cython.final
cdef class Numbering:
    """A hash table that numbers keys by their first appearance."""

    cdef int64_t found, size
    cdef Slot* slots
    cdef int64_t[:, ::1] table
    cdef int64_t[::1] keys

    def __init__(self):
        self.size, self.keys = 256, np.empty(0, np.int64)
        self.grow()

    cdef grow(self):
        """At most a quarter of the slots are taken: a second probe is a mispredicted branch."""
        cdef int64_t j
        if self.found > INT32_MAX // 4:
            raise ValueError(f"There are more than {self.found} distinct ids, which is too many.")
        self.size *= 4
        self.table = np.zeros((self.size, 2), np.int64)
        self.keys = np.resize(self.keys, self.size // 4)
        self.slots = <Slot*>&self.table[0, 0]
        with nogil:
            for j in range(self.found):
                find(self.slots, self.size - 1, self.keys[j])[0] = Slot(self.keys[j], j + 1)

    def distinct(self):
        return np.asarray(self.keys)[:self.found]

    def look_up(self, const int64_t[:] keys, int32_t[::1] numbers):
        """Write the keys' numbers, with -1 for a new key. Threads may do this at once."""
        cdef int64_t i, mask = self.size - 1
        with nogil:
            for i in range(keys.shape[0]):
                if i + KEYS_AHEAD < keys.shape[0]:
                    fetch(self.slots + (draw(keys[i + KEYS_AHEAD], 0) & mask))
                numbers[i] = find(self.slots, mask, keys[i]).number - 1

    def add(self, const int64_t[:] keys, int32_t[::1] numbers):
        """Number the keys whose `numbers` are -1."""
        cdef int64_t i
        cdef Slot* slot
        with nogil:
            for i in range(keys.shape[0]):
                if numbers[i] >= 0:
                    continue
                slot = find(self.slots, self.size - 1, keys[i])
                if not slot.number:
                    self.keys[self.found] = keys[i]
                    self.found += 1
                    slot[0] = Slot(keys[i], self.found)
                numbers[i] = slot.number - 1
                if self.found == self.size // 4:
                    with gil:
                        self.grow()


def count(const int32_t[::1] groups, int64_t[::1] sizes):
    cdef int64_t i
    with nogil:
        for i in range(groups.shape[0]):
            sizes[groups[i]] += 1


def expand(const int64_t[::1] starts, int32_t[::1] rows, int32_t first, int32_t stop):
    """Write the number of each row from `first` to `stop` over that row's entries."""
    cdef int32_t row
    cdef int64_t i
    with nogil:
        for row in range(first, stop):
            for i in range(starts[row], starts[row + 1]):
                rows[i] = row


def deal(const int32_t[::1] groups, int64_t[::1] cursors, const word[::1] source, word[::1] target):
    """Write each item of `source` at its group's cursor in `target`, and advance the cursor."""
    cdef int64_t i
    with nogil:
        for i in range(groups.shape[0]):
            target[cursors[groups[i]]] = source[i]
            cursors[groups[i]] += 1
