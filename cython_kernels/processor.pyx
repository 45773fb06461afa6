"""What this processor can run."""
from lanes cimport has_avx2, has_avx512


def instruction_sets():
    """The builds that this processor can run, best first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]
