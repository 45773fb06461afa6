cimport cython
from libc.stdint cimport int64_t

from density_math cimport MOST_TERMS

from .density_walkers cimport Points


cdef enum:
    MOST_COMPONENTS = MOST_TERMS
    ABREAST = 4  # points that share one reading of a matrix
    # Rows of a proposal's random numbers: -ln u, then three uniforms.
    ACCEPT = 0
    KIND = 1
    COMPONENT = 2
    SIZE = 3
    # Columns of `settings`.
    STEP = 0  # times a component's widths
    JUMP_SHARE = 1
    AXIS_SHARE = 2  # steps along one axis, of any size up to its extent
    SMALL_SHARE = 3  # steps far smaller than STEP
    LOG_Z = 4  # a guess, relative to which bridge sampling estimates Z
    BETA = 5  # the anchor's; only proposals at exactly this beta are scored
    # Columns of `scores`; tried and accepted come in pairs.
    STEPS = 0
    JUMPS = 2
    BRIDGE = 4  # from the mixture's side, then the target's
    NO_SCORE = 6
    SCORES = 8


cdef struct Trial:
    # One slot's present proposal.
    double beta  # that `anchor` was found for
    int64_t anchor, scored  # and whether that is exactly the anchor's beta
    int64_t column  # that scores the proposal
    double here, there  # the log density of the mixture, at the point and at its proposal
    double before, after  # their log weights, whose difference is the log odds of acceptance


cdef struct Displacement:
    # From `origin` to `target`, along the axes of a component.
    const double *origin
    double *target
    bint jump


cdef struct Query:
    Py_ssize_t anchor
    const double *point
    double *answer


@cython.final
cdef class Proposals:
    cdef Py_ssize_t dim, padded, components
    cdef const double[::1] borders  # the betas half way between anchors, falling
    cdef const double[:, ::1] settings  # [anchor, column]
    cdef const double[:, ::1] heights, shares  # [anchor, component]: log peak; cumulative weight
    cdef const double[:, :, ::1] means  # [anchor, component, coordinate]
    cdef const double[:, :, ::1] widths, precisions  # [anchor, component, axis]
    cdef const double[:, :, :, ::1] axes, whiteners  # [component, vector of rows, column, lane]
    cdef const double[::1] period, extent
    cdef bint periodic
    cdef double[:, :, ::1] steps  # [component, move, axis]
    cdef double[:, ::1] offsets  # [query, coordinate]
    cdef Displacement moves[MOST_COMPONENTS][ABREAST]
    cdef Query queries[ABREAST]
    cdef int waiting_moves[MOST_COMPONENTS]
    cdef int waiting_queries

    cdef Py_ssize_t propose_all(self, Points walkers, const double *betas, Trial *trials,
                                const double *normals, const float *randoms, Py_ssize_t row,
                                double *proposed, Py_ssize_t *jumpers) noexcept nogil
    cdef void weigh_jumps(self, Points walkers, Trial *trials, const double *proposed,
                          const Py_ssize_t *jumpers, Py_ssize_t jumps) noexcept nogil
    cdef Py_ssize_t anchor(self, double beta) noexcept nogil
    cdef inline Py_ssize_t component(self, Py_ssize_t anchor, double u) noexcept nogil
    cdef inline int propose(self, Py_ssize_t anchor, const double *x, const double *z,
                            const float *randoms, Py_ssize_t row, double *y) noexcept nogil
    cdef void make_moves(self, Py_ssize_t k) noexcept nogil
    cdef inline void move_abreast(self, Py_ssize_t k, const Py_ssize_t abreast) noexcept nogil
    cdef inline void ask(self, Py_ssize_t anchor, const double *x, double *answer) noexcept nogil
    cdef void answer_queries(self) noexcept nogil
    cdef inline void subtract(self, const double *x, const double *mean,
                              double *offset) noexcept nogil
    cdef inline void finish(self) noexcept nogil
