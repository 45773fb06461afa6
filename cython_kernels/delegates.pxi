# Walkers whose states live in Python.
from libc.stdint cimport int64_t, uint8_t


cdef class Delegate(Walkers):
    """Hands the rules' calls to a subclass's `on_` methods. Only `on_sweep` may raise."""

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        with gil:
            for sweep in range(start, stop):
                self.on_sweep(sweep, False)
        return 0

    cdef int excursion(self, int64_t number) except -1 nogil:
        with gil:
            self.on_sweep(number, True)
        return 0

    cdef int tally(self, bint observing) except -1 nogil:
        with gil:
            self.on_tally()
        return 0

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.chains * self.rungs):
            if swapped[slot]:
                with gil:
                    self.on_swap(slot)

    cdef void stash(self) noexcept nogil:
        with gil:
            self.on_stash()

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        with gil:
            self.on_unstash(chain)
