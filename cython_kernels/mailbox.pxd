from libc.stdint cimport int64_t, uint8_t


cdef class SharedMailbox:
    cdef uint8_t[:, :, ::1] buffers
    cdef const int64_t[::1] peers
    cdef Py_ssize_t rank
    cdef int64_t turn
    cdef object poll

    cdef int post(self, const void *data, Py_ssize_t size) except -1 nogil
    cdef const void *read(self, Py_ssize_t rank) except NULL nogil
    cdef int add(self, int64_t *values, Py_ssize_t count) except -1 nogil
