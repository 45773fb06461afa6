"""The points of a density's walkers, and what is recorded of them."""
import numpy as np

from .numerics import aligned_zeros

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memmove

from density_math cimport DOUBLES
from lanes cimport load_doubles, store_doubles, vd

from .core cimport Observable, Sums, Temperatures, Walkers, sums_at

padding = DOUBLES


cdef class Points(Walkers):
    """A point in each slot, with its log prior and its energy."""

    def __init__(self, seed, replicas, rungs, dim):
        super().__init__(seed, replicas, rungs)
        self.count, self.dim = replicas * rungs, dim
        self.padded = (dim + DOUBLES - 1) // DOUBLES * DOUBLES
        self.points, self.stashed = aligned_zeros((2, self.count, self.padded + DOUBLES), float)
        self.cached = np.full(self.count, -1, np.int64)

    cdef int update_energies(self) except -1 nogil:
        cdef double *energy = &self.energy[0, 0, 0]
        cdef Py_ssize_t slot
        for slot in range(self.count):
            energy[slot] = self.points[slot, self.padded + 1]
        return 0

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef Py_ssize_t slot, size = self.padded + DOUBLES
        cdef double *x
        cdef vd held
        for slot in range(self.count):
            if swapped[slot]:
                self.cached[slot] = self.cached[slot + 1] = -1
                x = &self.points[slot, 0]
                for _ in range(size // DOUBLES):
                    held = load_doubles(x)
                    store_doubles(x, load_doubles(x + size))
                    store_doubles(x + size, held)
                    x += DOUBLES
        return 0

    cdef int stash(self) except -1 nogil:
        memcpy(&self.stashed[0, 0], &self.points[0, 0], self.count * self.points.strides[0])
        return 0

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        cdef Py_ssize_t rung
        for rung in range(self.rungs):
            self.cached[replica * self.rungs + rung] = -1
        memcpy(&self.points[replica * self.rungs, 0], &self.stashed[replica * self.rungs, 0],
               self.rungs * self.points.strides[0])
        return 0


cdef class PointSums(Observable):
    """The two sums of the bridge to the mixture, at the ends of the ladder, then each coordinate.

    The move adds to `bridges`, which is [(coldest, hottest), side], and a measurement empties it.
    """
    cdef Points walkers
    cdef double[:, ::1] bridges

    def __init__(self, Points walkers not None, bridges):
        super().__init__(["from_mixture", "from_target", *map(str, range(walkers.dim))])
        self.walkers, self.bridges = walkers, bridges

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        cdef Py_ssize_t slot, i, end
        cdef const double *x
        cdef double *total
        for end in range(2):
            total = sums_at(sums, end * (sums.levels - 1))
            for i in range(2):
                total[i] += self.bridges[end, i]
                self.bridges[end, i] = 0
        for slot in range(self.walkers.count):
            total, x = sums_at(sums, (&slots.level[0, 0])[slot]) + 2, &self.walkers.points[slot, 0]
            for i in range(self.walkers.dim):
                total[i] += x[i]
        return 0


@cython.final
cdef class Draws:
    """The points at one `beta`, at every `stride`-th sweep. At the `limit`, the stride doubles."""

    def __init__(self, limit, dim):
        self.rows, self.limit, self.stride = np.zeros((0, 3 + dim)), limit, 1

    def table(self):
        """A view with a row for each draw: the sweep, the replica, the log density, the point."""
        return np.asarray(self.rows)[:self.count]

    def clear(self):
        self.count, self.stride = 0, 1

    def restore(self, double[:, ::1] table, int64_t stride):
        """Take over such a table."""
        if table.shape[0] > self.limit or table.shape[1] != self.rows.shape[1] or stride < 1:
            raise ValueError("these draws do not fit")
        self.rows, self.count, self.stride = table, table.shape[0], stride

    cdef int grow(self) except -1:
        rows = np.zeros((min(max(4 * self.count, 4096), self.limit), self.rows.shape[1]))
        rows[:self.count] = self.table()
        self.rows = rows
        return 0

    cdef int add(self, int64_t sweep, Py_ssize_t replica, double value,
                 const double *x) except -1 nogil:
        cdef Py_ssize_t i, kept
        while self.count == self.limit and sweep & (self.stride - 1) == 0:
            self.stride, kept = 2 * self.stride, 0
            for i in range(self.count):
                if <int64_t>self.rows[i, 0] & (self.stride - 1) == 0:
                    memmove(&self.rows[kept, 0], &self.rows[i, 0], self.rows.strides[0])
                    kept += 1
            self.count = kept
        if sweep & (self.stride - 1) == 0:
            if self.count == self.rows.shape[0]:
                with gil:
                    self.grow()
            i, self.count = self.count, self.count + 1
            self.rows[i, 0], self.rows[i, 1], self.rows[i, 2] = sweep, replica, value
            memcpy(&self.rows[i, 3], x, self.rows.strides[0] - 24)
        return 0
