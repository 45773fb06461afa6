"""Walkers, moves and observables that are written in Python, as the kernels' loop sees them."""
import numpy as np

from libc.stdint cimport int64_t, uint8_t

from .core cimport Move, Observable, Sums, Temperatures, Walkers, sums_at


cdef class PythonWalkers(Walkers):
    """Walkers of one sample, whose subclass has an `on_` method for each call below."""

    cdef int update_energies(self) except -1 nogil:
        cdef double *energy = &self.energy[0, 0, 0]
        cdef Py_ssize_t slot
        with gil:
            energies = self.on_energies()
            for slot in range(self.replicas * self.rungs):
                energy[slot] = energies[slot]
        return 0

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef Py_ssize_t slot
        with gil:
            for slot in range(self.replicas * self.rungs):
                if swapped[slot]:
                    self.on_swap(slot)
        return 0

    cdef int stash(self) except -1 nogil:
        with gil:
            self.on_stash()
        return 0

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        with gil:
            self.on_unstash(replica)
        return 0


cdef class PythonMove(Move):
    """Calls a subclass's `on_sweep(betas, sweep, excursion)`, with a list of each slot's beta."""

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        with gil:
            betas = betas_of(slots)
            for sweep in range(start, stop):
                self.on_sweep(betas, sweep, False)
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        with gil:
            self.on_sweep(betas_of(slots), number, True)
        return 0


cdef list betas_of(Temperatures slots):
    cdef const double *beta = &slots.beta[0, 0]
    return [beta[slot] for slot in range(slots.beta.shape[0] * slots.beta.shape[1])]


cdef class PythonObservable(Observable):
    """Adds up what a subclass's `on_measure()` gives, as [replica, rung, column, sample]."""

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        with gil:
            return self.add(slots, sums, np.ascontiguousarray(self.on_measure(), float))

    cdef int add(self, Temperatures slots, Sums sums, const double[:, :, :, ::1] values) except -1:
        cdef Py_ssize_t replica, rung, i
        cdef double *total
        for replica in range(slots.level.shape[0]):
            for rung in range(slots.level.shape[1]):
                total = sums_at(sums, slots.level[replica, rung])
                for i in range(self.columns * values.shape[3]):
                    total[i] += (&values[replica, rung, 0, 0])[i]
        return 0
