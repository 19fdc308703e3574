"""Hot reloading: the served model is replaced whenever its file changes."""

import ctypes
import gc
import logging
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from penchant.io.output import PathLike
from penchant.model.model import load
from penchant.server.handlers import Handlers

_log = logging.getLogger("penchant")

# Polling also sees a repointed link and a network folder, which file events miss.
POLL_SECONDS = 0.2


class _Signature(NamedTuple):
    modified: float = 0
    identity: tuple[int, ...] = ()


class Reloader:
    """A request reads `handlers` once, so a reload never changes its model half-way."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        self._seen = self._file_signature()
        self._stale = mmap.mmap(-1, 1)  # shared with forked workers
        self.handlers = Handlers(load(self._path))
        self.version, self.modified = 1, self._seen.modified

    @property
    def stale(self) -> bool:
        """Whether the file has changed to something that cannot be served."""
        return bool(self._stale[0])

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Load each new file on a thread of its own, for as long as the block runs."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(POLL_SECONDS):
                self.refresh()

        thread = threading.Thread(target=poll, name="penchant-reloader")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def refresh(self) -> bool:
        """Switch to the file's model if the file has changed and is valid, and say if it did."""
        if (signature := self._file_signature()) == self._seen:
            return False
        self._seen, version = signature, self.version
        try:
            self.handlers = Handlers(load(self._path))
        except Exception as error:  # whatever it is, the old model must go on serving
            if self._file_signature() == signature:  # or else it is still being copied
                self._stale[0] = True
                _log.warning("The old model is still serving. %s", str(error) or repr(error))
        else:
            self.version, self.modified, self._stale[0] = version + 1, signature.modified, False
            _log.info("Switched to the new %s.", self._path)
        gc.collect()  # the traceback of a refused request may still hold the old model
        with suppress(AttributeError, TypeError):  # glibc would keep the old model's memory
            ctypes.CDLL(None).malloc_trim(0)
        return self.version > version

    def _file_signature(self) -> _Signature:
        try:
            status = self._path.stat()
        except OSError:
            return _Signature()
        return _Signature(status.st_mtime, (status.st_ino, status.st_size, status.st_ctime_ns))
