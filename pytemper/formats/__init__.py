"""Readers of instance files. They know nothing of models."""

from pytemper.formats.instances import Cities, Quadratic
from pytemper.formats.reading import FORMATS, read_instance
