"""The only home of HDF5: trees of arrays, written whole or not at all."""
