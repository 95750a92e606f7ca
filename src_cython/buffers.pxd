# Raw access to arrays that the caller owns and keeps alive. Typed memoryviews would do, but
# they double the compile time of every build and cost a microsecond per array and call.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline void* address(array, Py_ssize_t itemsize, Py_ssize_t count) except? NULL:
    """The data of a C-contiguous array of at least `count` items, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    cdef bint fits = view.itemsize == itemsize and view.len >= count * itemsize
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"A kernel needs {count} items of {itemsize} bytes in this array.")
    return data
