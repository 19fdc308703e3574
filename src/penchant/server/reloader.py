"""Hot reloading: the served model is replaced whenever its file changes."""

import ctypes
import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from penchant.io.output import PathLike
from penchant.model.model import load
from penchant.server.handlers import Handlers

_log = logging.getLogger("penchant")

# Polling also sees a repointed link and a network folder, which file events miss.
_POLL_SECONDS = 0.2


class Reloader:
    """A request reads `handlers` once, so a reload never changes its model half-way."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        self._seen = self._file_signature()
        self.handlers = Handlers(load(self._path))
        self.version, self.stale = 1, False

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Load each new file on a thread of its own, for as long as the block runs."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_POLL_SECONDS):
                self.refresh()

        thread = threading.Thread(target=poll, name="penchant-watcher")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def refresh(self) -> None:
        """Switch to the file's model if the file has changed, and is valid."""
        if (signature := self._file_signature()) == self._seen:
            return
        self._seen = signature
        try:
            self.handlers = Handlers(load(self._path))
        except Exception as error:  # whatever it is, the old model must go on serving
            self.stale = True
            _log.warning("The old model is still serving. %s", str(error) or repr(error))
        else:
            self.version, self.stale = self.version + 1, False
            _log.info("Switched to the new %s.", self._path)
        gc.collect()  # the traceback of a refused request may still hold the old model
        with suppress(AttributeError, TypeError):  # glibc would keep the old model's memory
            ctypes.CDLL(None).malloc_trim(0)

    def _file_signature(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
