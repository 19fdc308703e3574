"""The project's Numba decorators, with a cache of compiled code that is safe to share.

Numba's own cache raises where no folder is writable, misses a change to a helper in another file,
and numbers its files, so that two processes compiling at once can swap them. This one names each
file by a digest of everything that went into it.
"""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.extending import intrinsic

from penchant import drafts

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
    """Compile a serial function on first use, to run without the interpreter's lock."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # no folder is writable
        compiled._cache = _NoCache()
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


@cache
def _announce() -> None:
    logging.getLogger("penchant").info(
        "Compiling kernels for this processor; later runs skip this."
    )


@cache
def _source_digest(module: str) -> str:
    """Covers a module of kernels, and those that it takes helpers and constants from."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imported = re.findall(rb"^from penchant\.kernels\.(\w+) import", source, re.MULTILINE)
    digests = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._module = function.__module__.rpartition(".")[2]
        self._cache_file = _Files(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that compiling needs, which takes a third of a second."""
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        settings = (numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        return repr((signature, settings, _source_digest(self._module)))


class _Files:
    """One file for each compiled signature of a function."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"

    def load(self, key: str) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce()
            return None

    def save(self, key: str, compiled: Any) -> None:
        # A full disk only costs the next run a compilation.
        with suppress(OSError), drafts.replacing(self._path(key)) as draft:
            draft.write_bytes(serialize.dumps(compiled))
