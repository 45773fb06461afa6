"""Compile cython_kernels/kernels.pyx once per instruction set, into pytemper.kernels."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

AVX2 = ["-mavx2", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}

# A fused multiply-add rounds differently, and results must not depend on the processor.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-strict-aliasing"]
# Sweeps are specialised by inlining them with constant arguments.
MACROS = [("CYTHON_INLINE", "inline __attribute__((always_inline))")]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}


def kernels(name: str, flags: list[str]) -> list[Extension]:
    extension = Extension(
        f"pytemper.kernels.{name}",
        ["cython_kernels/kernels.pyx"],
        include_dirs=["cython_kernels"],
        depends=sorted(map(str, Path("cython_kernels").iterdir())),
        define_macros=MACROS,
        extra_compile_args=FLAGS + flags,
    )
    return cythonize(extension, build_dir=f"build/{name}", compiler_directives=DIRECTIVES)


setup(
    ext_modules=[module for pair in INSTRUCTION_SETS.items() for module in kernels(*pair)],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
