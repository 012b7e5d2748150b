"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from platformdirs import user_cache_path

# Infinities mark missing tips and NaN marks failure, so the fast-math flags that assume neither stay off.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "no_cfunc_wrapper": True}
_njit: Any = numba.njit
_config: Any = numba.config

# Numba compiles a callee once for each literal and integer type that it is given. These make them all one type.
as_index: Any = np.int64
as_flag: Any = np.bool_


def _fingerprint() -> str:
    """Numba misses an edit to a callee in another file, so the cache is keyed on all files that hold kernels."""
    package = Path(__file__).parent.parent
    files = sorted([*(package / "inference").rglob("*.py"), *(package / "models").rglob("*.py")])
    sources = [file.read_bytes() for file in files]
    return hashlib.sha256(b"".join(source for source in sources if b"inference.jit" in source)).hexdigest()[:16]


FINGERPRINT = _fingerprint()
CACHE = Path(os.environ.get("PHYLOCAUSE_CACHE") or user_cache_path("phylocause")) / FINGERPRINT


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It is cached on disk and runs without the GIL."""
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(CACHE)
    try:
        return _njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        _config.CACHE_DIR = usual


def routine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call. It cannot allocate, which frees it from reference counting."""
    return _njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A routine that is called for every node, so it must cost no call."""
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
