"""Walkers of spins: for one lattice on a torus of ranks, for an ensemble, and for a graph."""
