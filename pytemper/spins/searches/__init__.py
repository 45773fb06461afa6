"""Quenches, merges and recombination of spins: ways to low energies that do not sample."""
