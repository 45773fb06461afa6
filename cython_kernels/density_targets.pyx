"""Log densities (built in, compiled by the user, or written in Python) and their evaluation."""
import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport INFINITY, cos, fabs, floor
from libc.string cimport memcpy

from density_math cimport log_sum_exp


cdef object array_of(const double *x, Py_ssize_t dim):
    return np.array([x[i] for i in range(dim)])


cdef class Target:
    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil:
        """The log density at n points of `dim` coordinates."""
        raise NotImplementedError

    def __call__(self, points):
        cdef double[:, ::1] x = np.array(points, float, order="C")
        values = np.empty(len(points))
        cdef double[::1] out = values
        if len(points):
            self.evaluate(&x[0, 0], x.shape[0], x.shape[1], &out[0])
        return values


cdef class ThreeNormals(Target):
    """Three unit normals centred on the diagonal, at `centres`."""
    cdef double log_weights[3]
    cdef double centres[3]

    def __init__(self, weights, centres):
        self.log_weights, self.centres = np.log(weights), centres

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil:
        cdef double terms[3]
        cdef double total, squares, centre
        cdef Py_ssize_t point, i, k
        for point in range(n):
            total = squares = 0
            for i in range(point * dim, (point + 1) * dim):
                total += x[i]
                squares += x[i] * x[i]
            for k in range(3):
                centre = self.centres[k]
                terms[k] = self.log_weights[k] + centre * (total - 0.5 * dim * centre)
            out[point] = log_sum_exp(terms, 3) - 0.5 * squares - 0.9189385332046727 * dim
        return 0


cdef class Ripples(Target):
    """The sum over coordinates of -slope |x| plus cosines, given as (height, frequency)."""
    cdef double slope
    cdef const double[:, ::1] waves

    def __init__(self, slope, waves):
        self.slope, self.waves = slope, np.array(waves, float)

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil:
        cdef Py_ssize_t point, i, k
        for point in range(n):
            out[point] = 0
            for i in range(point * dim, (point + 1) * dim):
                out[point] -= self.slope * fabs(x[i])
                for k in range(self.waves.shape[0]):
                    out[point] += self.waves[k, 0] * cos(self.waves[k, 1] * x[i])
        return 0


ctypedef double (*count_first)(Py_ssize_t, double *, void *) noexcept nogil
ctypedef double (*point_first)(double *, Py_ssize_t, void *) noexcept nogil


cdef class CompiledTarget(Target):
    """The C function in a `scipy.LowLevelCallable`. C lets it ignore trailing arguments.

    It cannot pass an exception to its caller. So a subclass gives `watch()`, a context in which
    `watched` is true and any exception goes to `fail`, and `refuse(point, error)`, which raises.
    """
    cdef object owner, error
    cdef void *function
    cdef void *data
    cdef bint count_comes_first, failed
    cdef public bint watched
    cdef readonly bint running

    def __init__(self, owner, count_comes_first):
        capsule = tuple.__getitem__(owner, 0)
        self.owner, self.count_comes_first = owner, count_comes_first
        self.function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.data = PyCapsule_GetContext(capsule)

    def fail(self, error):
        self.failed, self.error = True, error

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil:
        cdef Py_ssize_t point
        if not self.watched:
            with gil:
                return self.evaluate_watched(x, n, dim, out)
        self.running = True
        for point in range(n):
            if self.count_comes_first:
                out[point] = (<count_first>self.function)(dim, x + point * dim, self.data)
            else:
                out[point] = (<point_first>self.function)(x + point * dim, dim, self.data)
            if self.failed:
                with gil:
                    return self.report(x + point * dim, dim)
        self.running = False
        return 0

    cdef int evaluate_watched(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1:
        with self.watch():
            self.evaluate(x, n, dim, out)
        return 0

    cdef int report(self, const double *x, Py_ssize_t dim) except -1:
        error, self.error, self.failed, self.running = self.error, None, False, False
        return self.refuse(array_of(x, dim), error)


cdef class PythonTarget(Target):
    """`function` takes a fresh (n, dim) array, and returns n contiguous doubles."""
    cdef object function

    def __init__(self, function):
        self.function = function

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil:
        with gil:
            self.call(x, n, dim, out)
        return 0

    cdef int call(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1:
        cdef bytearray data = (<char *>x)[:8 * n * dim]
        cdef bytes values = self.function(np.ndarray((n, dim), float, data)).tobytes()
        memcpy(out, <const char *>values, 8 * n)
        return 0


def floats_of(list values):
    """Python's or NumPy's floats as an array; a TypeError for anything else."""
    array = np.empty(len(values))
    cdef double[::1] out = array
    cdef Py_ssize_t i
    for i in range(len(values)):
        if not isinstance(values[i], float):
            raise TypeError
        out[i] = values[i]
    return array


@cython.final
cdef class Evaluator:
    """A likelihood, which is tempered, and any prior, which is not, within bounds.

    Counts the likelihood's evaluations, and keeps the best point. `refuse(point, value)` must
    raise; it is called for plus infinity and, unless `reject_nan`, for a NaN.
    """

    def __init__(self, likelihood, prior, low, high, period, refuse):
        self.likelihood, self.prior, self.refuse = likelihood, prior, refuse
        self.low, self.high, self.period, self.dim = low, high, period, len(low)
        self.best, self.gain = np.full(1 + self.dim, INFINITY), 1
        self.rows = np.zeros(0, np.intp)

    def reserve(self, Py_ssize_t points):
        """Make room for batches of this many points."""
        if points > self.rows.shape[0]:
            self.inside, self.values = np.zeros((points, self.dim)), np.zeros(points)
            self.rows = np.zeros(points, np.intp)

    def __call__(self, double[:, ::1] points):
        """[(log prior, energy), point]. Periodic coordinates are wrapped in place."""
        found = np.empty((2, points.shape[0]))
        cdef double[:, ::1] out = found
        if points.shape[1] != self.dim:
            raise ValueError(f"points must have {self.dim} coordinates, not {points.shape[1]}")
        self.reserve(points.shape[0])
        if points.shape[0]:
            self.evaluate(&points[0, 0], points.shape[0], self.dim, &out[0, 0], &out[1, 0])
        return found

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t stride, double *prior,
                      double *energy) except -1 nogil:
        """The energy is minus the log likelihood, and infinite where that is not evaluated."""
        cdef Py_ssize_t point, i, count = 0
        for point in range(n):
            prior[point], energy[point] = 0, INFINITY
            self.rows[count] = point
            count += self.admit(x + point * stride)
        if self.prior is not None:
            self.apply(self.prior, x, stride, count)
            n, count = count, 0
            for i in range(n):
                if self.values[i] > -INFINITY:
                    prior[self.rows[i]], self.rows[count] = self.values[i], self.rows[i]
                    count += 1
        self.apply(self.likelihood, x, stride, count)
        if self.rows_passed is None:
            self.evaluations += count
        else:
            with gil:
                self.evaluations += self.rows_passed(count)
        for i in range(count):
            point = self.rows[i]
            energy[point] = -self.gain * self.values[i]
            if energy[point] - prior[point] < self.best[0]:
                self.best[0] = energy[point] - prior[point]
                memcpy(&self.best[1], x + point * stride, 8 * self.dim)
        return 0

    cdef inline bint admit(self, double *x) noexcept nogil:
        """Wrap periodic coordinates, and tell whether the point is within the bounds."""
        cdef const double *low = &self.low[0]
        cdef const double *high = &self.high[0]
        cdef Py_ssize_t i, dim = self.dim
        cdef bint inside = True
        for i in range(dim):
            inside &= (low[i] <= x[i]) & (x[i] <= high[i])
        if inside:
            return True
        for i in range(dim):
            if self.period[i]:
                x[i] = min(max(x[i] - self.period[i] * floor((x[i] - low[i]) / self.period[i]),
                               low[i]), high[i])
            if not low[i] <= x[i] <= high[i]:
                return False
        return True

    cdef int apply(self, Target target, const double *x, Py_ssize_t stride,
                   Py_ssize_t count) except -1 nogil:
        """Fill `values` for the first `count` of `rows`. The target gets a copy of them."""
        cdef Py_ssize_t i
        for i in range(count):
            memcpy(&self.inside[i, 0], x + self.rows[i] * stride, 8 * self.dim)
        if count:
            target.evaluate(&self.inside[0, 0], count, self.dim, &self.values[0])
        for i in range(count):
            if self.values[i] < INFINITY:
                continue
            if self.reject_nan and self.values[i] != INFINITY:
                self.values[i] = -INFINITY
                self.nan_count += 1
            else:
                with gil:
                    self.refuse(array_of(x + self.rows[i] * stride, self.dim), self.values[i])
        return 0
