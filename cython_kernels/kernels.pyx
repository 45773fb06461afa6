"""All that runs once a sweep or more often. Compiled once for each instruction set."""
from lanes cimport LANES, has_avx2, has_avx512

lanes = LANES


def instruction_sets():
    """The builds that this processor can run, best first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]


include "draws.pxi"
include "walkers.pxi"
include "recorder.pxi"
include "rules.pxi"
include "spins.pxi"
include "boards.pxi"
include "ghosts.pxi"
include "blocks.pxi"
include "pairs.pxi"
include "merges.pxi"
include "counters.pxi"
include "sheets.pxi"
include "ensemble.pxi"
include "adjacency.pxi"
include "graphs.pxi"
include "graph_merges.pxi"
include "targets.pxi"
include "proposals.pxi"
include "points.pxi"
include "tours.pxi"
include "tour_search.pxi"
include "delegates.pxi"
