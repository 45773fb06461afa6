"""Build each cython_kernels/NAME.pyx into the module pytemper.kernels.NAME.

Cython runs once. Modules that gain from vectors are then compiled once for each instruction set,
into pytemper/kernels/SET/. To rebuild one of them, or to make the build that checks memory:

    python setup.py build_ext --inplace --only avx2.rules
    python setup.py build_ext --inplace --checked
"""

import filecmp
import fnmatch
import os
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES, PACKAGE = Path("cython_kernels"), "pytemper.kernels"
HEADERS = SOURCES / "headers"
SHARED = "_shared"  # Cython's own support code, which the modules would otherwise each repeat
MODULES = [SHARED, *sorted(path.stem for path in SOURCES.glob("*.pyx"))]
PORTABLE = {SHARED, "callbacks", "core", "mailbox", "processor", "purposes", "spins_graph_tools"}

AVX2 = ["-mavx2", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}

# A fused multiply-add rounds differently, and results must not depend on the processor.
FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
# Sweeps are specialised by inlining them with constant arguments.
FAST = ["-O3", "-g0", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
CHECKED = ["-O1", "-g1", "-march=native", "-fsanitize=address"]


def extension(folder, module, flags):
    return Extension(
        ".".join(filter(None, (PACKAGE, folder, module))),
        [],
        include_dirs=[str(HEADERS)],
        depends=[str(HEADERS / "lanes.h")],
        extra_compile_args=FLAGS + flags,
    )


def translated(modules, folder, checked):
    """Run Cython, and return each module's C file."""
    # Modules import one another by their installed names, so Cython must find them under those.
    link = folder.joinpath("include", *PACKAGE.split("."))
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(os.path.relpath(SOURCES, link.parent))
    sources = {name: [] if name == SHARED else [str(SOURCES / f"{name}.pyx")] for name in modules}
    directives = {
        "language_level": 3,
        "wraparound": False,
        "cdivision": True,
        "auto_pickle": False,
        "autotestdict": False,
        "show_performance_hints": False,
    }
    done = cythonize(
        [Extension(f"{PACKAGE}.{name}", files) for name, files in sources.items()],
        build_dir=str(folder),
        include_path=[str(folder / "include"), str(HEADERS)],
        compiler_directives=directives | {"boundscheck": checked, "initializedcheck": checked},
        shared_utility_qualified_name=f"{PACKAGE}.{SHARED}",
        nthreads=os.cpu_count() if len(modules) > 2 else 0,
    )
    return {module_of(each): Path(each.sources[0]) for each in done}


def module_of(extension):
    return extension.name.rpartition(".")[2]


class BuildKernels(build_ext):
    user_options = [  # noqa: RUF012
        *build_ext.user_options,
        ("only=", None, "build only these modules, such as avx2.rules, 'avx2.*' or core,mailbox"),
        ("checked", None, "build with bounds checks and the address sanitizer, as set 'checked'"),
    ]
    boolean_options = [*build_ext.boolean_options, "checked"]  # noqa: RUF012

    def initialize_options(self):
        super().initialize_options()
        self.only, self.checked, self.parallel = "*", False, os.cpu_count()

    def finalize_options(self):
        every = self.distribution.ext_modules
        if self.checked:
            every = [extension("checked", module, CHECKED) for module in MODULES]
        patterns = [f"{PACKAGE}.{pattern}" for pattern in self.only.split(",")]
        self.distribution.ext_modules = [
            each for each in every if any(fnmatch.fnmatch(each.name, p) for p in patterns)
        ]
        if not self.distribution.ext_modules:
            raise SystemExit(f"no module matches {self.only}")
        super().finalize_options()

    def run(self):
        folder = Path("build", "checked" if self.checked else "fast")
        files = translated({*map(module_of, self.extensions)}, folder, bool(self.checked))
        for each in self.extensions:
            # An object file is named after its source, so each instruction set needs its own copy.
            source, copy = files[module_of(each)], folder / "sets" / f"{each.name}.c"
            copy.parent.mkdir(exist_ok=True)
            if not copy.exists() or not filecmp.cmp(source, copy, shallow=False):
                shutil.copy(source, copy)
            each.sources = [str(copy)]
            if self.inplace:
                Path(*each.name.split(".")).parent.mkdir(exist_ok=True)
        super().run()


setup(
    ext_modules=[
        extension(folder, module, FAST + flags)
        for module in MODULES
        for folder, flags in ({"": []} if module in PORTABLE else INSTRUCTION_SETS).items()
    ],
    cmdclass={"build_ext": BuildKernels},
)
