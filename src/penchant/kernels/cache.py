"""The disk cache of compiled kernels.

Numba's own cache ignores a read-only folder, misses a change to a helper in another file, passes a
damaged file to LLVM, and numbers its files, so that two processes compiling at once can swap them.
Here each file is named by a digest of everything that went into it, and begins with a checksum.
"""

import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from penchant import drafts

_LOCATORS = "UserProvidedCacheLocator", "InTreeCacheLocator", "UserWideCacheLocator"
_CHECKSUM_BYTES = 32


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file for each compiled signature of a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, function.__code__.co_filename

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, from the first writable folder or a read-only one before it."""
        name = self._file_name(signature, context.codegen())
        for locator in self._locators():
            with suppress(OSError):
                data = Path(locator.get_cache_path(), name).read_bytes()
                checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
            if _is_writable(locator):
                break
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write to the first writable folder. A failure only costs the next run a compilation."""
        locator = next(filter(_is_writable, self._locators()), None)
        if locator is not None and not compiled.library.has_dynamic_globals:
            path = Path(locator.get_cache_path(), self._file_name(signature, compiled.codegen))
            code = serialize.dumps(compiled._reduce())
            with suppress(OSError), drafts.replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(code).digest() + code)

    def _locators(self) -> Iterator[Any]:
        """Numba's usual folders: NUMBA_CACHE_DIR, `__pycache__`, and the user's cache folder."""
        for name in _LOCATORS[0 if numba.config.CACHE_DIR else 1 :]:
            yield getattr(caching, name)(self._function, self._source)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, numba.config.BOUNDSCHECK
        source = Path(self._source)
        key = repr((signature, versions, codegen.magic_tuple(), _source_digest(source)))
        digest = hashlib.sha256(key.encode()).hexdigest()[:24]
        function = self._function
        return f"{source.stem}.{function.__name__}-{function.__code__.co_firstlineno}.{digest}.nbc"


def _is_writable(locator: Any) -> bool:
    try:
        locator.ensure_cache_path()
    except OSError:
        return False
    return True


@cache
def _announce() -> None:
    logging.getLogger("penchant").info(
        "Compiling kernels for this processor; later runs skip this."
    )


@cache
def _source_digest(path: Path) -> str:
    """Covers a module of kernels, and those that it takes helpers and constants from."""
    source, here = path.read_bytes(), Path(__file__)
    imported = re.findall(rb"^from penchant\.kernels\.(\w+) import", source, re.MULTILINE)
    digests = "".join(_source_digest(here.with_stem(name.decode())) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()
