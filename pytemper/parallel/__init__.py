"""The only home of MPI: the ranks of a run, and which of them holds what."""
