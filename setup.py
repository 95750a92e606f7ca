"""Builds the compiled modules: each Cython kernel once per instruction set and precision.

FASTML_BUILD_ISAS, a comma-separated list, replaces the platform's default instruction sets.
FASTML_CFLAGS adds compiler flags, which unlike CFLAGS come last and so prevail.
"""

import copy
import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from joblib import cpu_count
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("src_cython")
KERNELS = [
    *("engine", "agents", "factors", "gaussians", "gram"),
    *("kmeans", "logistic", "primitives", "top_k"),
]
PRECISIONS = {"float32": 4, "float64": 8}

AVX2 = ["-mavx2", "-mfma"]
# No compiler emits the last on its own, and the kernels that do first ask the CPU.
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mavx512bf16"]
# name: (bytes in a vector, compiler flags)
ISAS = {
    "baseline": (16, []),
    "neon": (16, []),
    "avx2": (32, AVX2),
    "avx512": (64, AVX512),
    "avx2x16": (64, AVX2),  # the 16-lane code, for testing where there is no AVX-512
}
DEFAULT_ISAS = {"x86_64": "baseline,avx2,avx512", "aarch64": "neon", "arm64": "neon"}

FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-wrapv", "-Wno-psabi", "-Wno-unused-function"]
FLAGS += os.environ.get("FASTML_CFLAGS", "").split()
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}


def translate(name: str, stem: str) -> Extension:
    """Run Cython on one source file."""
    extension = Extension(
        name,
        [str(SOURCE / f"{stem}.pyx")],
        include_dirs=[str(SOURCE)],
        depends=sorted(map(str, SOURCE.glob("*.h"))),
        extra_compile_args=FLAGS,
    )
    return cythonize(
        extension, build_dir="build", include_path=[str(SOURCE)], compiler_directives=DIRECTIVES
    )[0]


def extensions() -> list[Extension]:
    isas = os.environ.get("FASTML_BUILD_ISAS") or DEFAULT_ISAS.get(platform.machine(), "baseline")
    found = [
        translate("fastml.runtime._native", "runtime"),
        translate("fastml.kernels._builds.grouping", "grouping"),
    ]
    for kernel in KERNELS:
        generic = translate(f"fastml.kernels._builds.{kernel}", kernel)
        for isa in isas.split(","):
            vector_bytes, flags = ISAS[isa]
            for precision, real_bytes in PRECISIONS.items():
                # One C file serves every build; only the names of its entry points differ.
                build, name = copy.copy(generic), f"{kernel}_{isa}_{precision}"
                build.name = f"fastml.kernels._builds.{name}"
                build.sources = [*generic.sources, str(SOURCE / "entry.c")]
                build.extra_compile_args = FLAGS + flags
                build.export_symbols = []
                build.define_macros = [
                    ("VECTOR_BYTES", str(vector_bytes)),
                    ("REAL_BYTES", str(real_bytes)),
                    ("ENTRY", f"PyInit_{name}"),
                    ("CYTHON_ENTRY", f"init_{name}"),
                    (f"PyInit_{kernel}", "CYTHON_ENTRY"),
                ]
                found.append(build)
    return found


class SeparateBuilds(build_ext):
    """Compiles in parallel, giving each build of a shared source its own object directory."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or cpu_count()  # within the affinity and the cgroup's quota

    def build_extension(self, ext: Extension) -> None:
        own = copy.copy(self)
        own.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(own, ext)


setup(ext_modules=extensions(), cmdclass={"build_ext": SeparateBuilds})
