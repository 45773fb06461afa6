"""Variational tempering, the default sampler of a density."""
