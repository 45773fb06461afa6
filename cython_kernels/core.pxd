from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef class Walkers:
    cdef readonly Py_ssize_t replicas, rungs, samples, first_sample
    cdef readonly uint64_t seed
    cdef readonly double[:, :, ::1] energy  # [replica, rung, sample], as last updated

    cdef int update_energies(self) except -1 nogil
    cdef int exchange(self, const uint8_t *swapped) except -1 nogil
    cdef int stash(self) except -1 nogil
    cdef int unstash(self, Py_ssize_t replica) except -1 nogil


cdef class Temperatures:
    cdef readonly int32_t[:, ::1] level  # [replica, rung], 0 being the coldest
    cdef readonly double[:, ::1] beta  # [replica, rung]


cdef class Move:
    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil
    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil


cdef struct Sums:
    # Where an observable adds its values.
    double *values  # [level, column, sample], starting at the observable's first column
    Py_ssize_t levels, level_stride
    int64_t *histogram  # [level, sample, bin], or NULL if no observable has one
    Py_ssize_t histogram_bins


cdef inline double *sums_at(Sums sums, Py_ssize_t level) noexcept nogil:
    """The [column, sample] sums of one level."""
    return sums.values + level * sums.level_stride


cdef class Observable:
    cdef readonly tuple names
    cdef readonly Py_ssize_t columns, histogram_bins

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil


cdef class Rule:
    cdef readonly int64_t every
    cdef readonly bint paused  # ends `advance` early
    cdef bint reads_energy
    cdef const double[::1] betas

    cdef void place(self, Temperatures slots, int64_t sweep) noexcept nogil
    cdef int prepare(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil
    cdef int step(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil


cdef class Recorder:
    cdef readonly int64_t every

    cdef int record(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil
