"""Builds the SQLite extension. Everything else about the package is in pyproject.toml."""

import os
from glob import glob

from setuptools import Extension, setup

SHIM = "apivtab/sqlite/extension/shim"

# SQLite loads it, not Python, so one build serves every Python. Without a compiler, the rest still installs.
shim = Extension(
    "apivtab.sqlite.extension.apivtab",
    sources=sorted(glob(f"{SHIM}/*.c")),
    depends=sorted(glob(f"{SHIM}/*.h")),
    extra_compile_args=["-std=c11", "-O2", "-g0", "-pthread", "-Wall", "-Wextra"],
    extra_link_args=["-pthread"],
    optional=True,
    py_limited_api=True,
)

setup(ext_modules=[shim] if os.name == "posix" else [], options={"bdist_wheel": {"py_limited_api": "cp311"}})
