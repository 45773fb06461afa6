"""The one list of purposes of random streams, in purposes.pxd, for Python to read."""
