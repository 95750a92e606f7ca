"""Numbering and grouping of integer keys, in linear time. Built once: it has no vector code."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

import numpy as np

from streams cimport draw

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


def number(const int64_t[:] keys, int32_t[::1] numbers):
    """Number the keys by their first appearance, and return the distinct ones in that order."""
    cdef int64_t i = 0, j, found = 0, size = 256
    cdef int64_t[:, ::1] table
    cdef int64_t[::1] distinct = np.empty(0, np.int64)
    cdef Slot* slots
    cdef Slot* slot
    while i < len(keys):
        if found > INT32_MAX // 4:
            raise ValueError(f"There are more than {found} distinct ids, which is too many.")
        # At most a quarter of the slots are taken, since a second probe is a mispredicted branch.
        size *= 4
        table, distinct = np.zeros((size, 2), np.int64), np.resize(distinct, size // 4)
        slots = <Slot*>&table[0, 0]
        with nogil:
            for j in range(found):
                find(slots, size - 1, distinct[j])[0] = Slot(distinct[j], j + 1)
            while i < keys.shape[0] and found < size // 4:
                slot = find(slots, size - 1, keys[i])
                if not slot.number:
                    distinct[found] = keys[i]
                    found += 1
                    slot[0] = Slot(keys[i], found)
                numbers[i] = slot.number - 1
                i += 1
    return np.asarray(distinct)[:found]


def count(const int32_t[::1] groups, int64_t[::1] sizes):
    cdef int64_t i
    with nogil:
        for i in range(groups.shape[0]):
            sizes[groups[i]] += 1


def deal(const int32_t[::1] groups, int64_t[::1] cursors, const word[::1] source, word[::1] target):
    """Write each item of `source` at its group's cursor in `target`, and advance the cursor."""
    cdef int64_t i
    with nogil:
        for i in range(groups.shape[0]):
            target[cursors[groups[i]]] = source[i]
            cursors[groups[i]] += 1
