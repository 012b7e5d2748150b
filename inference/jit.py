"""How kernels are compiled and cached."""

import ctypes
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import caching, cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from phylocause.inference.cache import LabelledEntries, cache_folder

# Infinities mark missing tips and NaN marks failure, so the fast-math flags that assume neither stay off.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "no_cfunc_wrapper": True}
_njit: Any = numba.njit
_config: Any = numba.config
_caching: Any = caching
# Room for a pinned value of over three hundred arrays.
_MOST_WORDS = 4096
_SHARED: dict[tuple[Any, Any], Any] = {}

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
CACHE = cache_folder(FINGERPRINT)


def _cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    with global_compiler_lock:
        usual = _config.CACHE_DIR, _caching.IndexDataCacheFile
        _config.CACHE_DIR, _caching.IndexDataCacheFile = str(CACHE), LabelledEntries
        try:
            return decorator(function)
        finally:
            _config.CACHE_DIR, _caching.IndexDataCacheFile = usual


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It is cached on disk and runs without the GIL."""
    return _cached(_njit(cache=True, nogil=True, **_OPTIONS), function)


def shared(function: Callable[[Any, int], float], example: Any) -> int:
    """The address, for `call_shared`, of a routine of a pinned value like `example` and a number.

    Numba copies a routine into each of its callers, and optimises it afresh there. This one is compiled only once.
    Nothing checks a call, so what is pinned must have the very types of the example.
    """
    key = function, numba.typeof(example)
    if key not in _SHARED:
        options: dict[str, Any] = _OPTIONS | {"no_cfunc_wrapper": False, "_nrt": False}
        compiler = numba.cfunc(numba.float64(numba.types.CPointer(key[1]), numba.int64), cache=True, **options)
        _SHARED.setdefault(key, _cached(compiler, function))
    return _SHARED[key].address


def _pin(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, context.data_model_manager[value].as_data(builder, values[0]))

    return numba.types.CPointer(value)(value), generate


def _unpin(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.data_model_manager[pointer.dtype].load_from_data_pointer(builder, values[0])

    return pointer.dtype(pointer), generate


def _call_shared(_: Any, address: Any, pinned: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return numba.float64(numba.int64, pinned, numba.int64), generate


# A call copies every field of a tuple of arrays, which can cost more than its work. `pin` gives a pointer to pass
# instead, which a routine may `unpin` until the caller returns. It keeps no array alive.
type Pinned = Any
pin: Any = intrinsic(_pin)
unpin: Any = intrinsic(_unpin)
call_shared: Any = intrinsic(_call_shared)


def _write(_: Any, value: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.data_model_manager[value].as_data(builder, values[0])
        builder.store(data, builder.inttoptr(values[1], data.type.as_pointer()))

    return numba.none(value, numba.int64), generate


_write_to: Any = intrinsic(_write)


@kernel
def _keep(value: Any, address: int) -> None:
    _write_to(value, address)


class Bound:
    """A shared routine with its value pinned for good. Handing numba forty arrays costs as much as a hundred tips."""

    def __init__(self, address: int, value: Any) -> None:
        self.value, self._room = value, np.empty(_MOST_WORDS, np.int64)
        _keep(value, self._room.ctypes.data)
        routine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)(address)
        self.call: Callable[[int], float] = functools.partial(routine, self._room.ctypes.data)


def named_address(name: str) -> tuple[Callable[[int], None], Any]:
    """For compiled code that is kept on disk and can be passed no address: a function that gives the name one, which
    must run before that code is loaded, and another with which that code reads it."""

    def read(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), name)
            return builder.ptrtoint(function, ir.IntType(64))

        return numba.int64(), generate

    return functools.partial(binding.add_symbol, name), intrinsic(read)


def routine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call. It cannot allocate, which frees it from reference counting."""
    return _njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A routine that is called for every node, so it must cost no call."""
    return _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
