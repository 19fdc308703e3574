"""The project's Numba decorators."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import intrinsic

from penchant.kernels.cache import KernelCache

# Numba checks a function's arguments when it compiles it, and takes numbers of any width.
Result = TypeVar("Result")
Function: TypeAlias = Callable[..., Result]

_OPTIONS = {
    # Full fastmath would break tests for NaN and infinite sentinels.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, so they need no reference counts.
    "_nrt": False,
}


def kernel(function: Function[Result]) -> Function[Result]:
    """Compile a serial function on first use, to run without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return cast(Function[Result], compiled)


def helper(function: Function[Result]) -> Function[Result]:
    """Compile a function that only kernels call."""
    return cast(Function[Result], numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function[Result]) -> Function[Result]:
    """Compile a helper into each of its callers."""
    options = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function[Result], numba.njit(**options)(function))


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM instructions that it becomes."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))
