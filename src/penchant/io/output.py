"""Output files that are checked before any work is done, and written atomically."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from penchant import drafts
from penchant.errors import OutputError, PenchantError
from penchant.io.paths import files_of
from penchant.permissions import PUBLIC, Access

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[Any] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    with output_errors(path):
        if _is_stream(path):
            return
        target = resolved(path)
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise OutputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if not target.parent.is_dir():
            raise OutputError(f"Cannot write {path}: there is no folder {target.parent}.")
        if target.exists():
            if any(target.samefile(file) for source in inputs for file in files_of(source)):
                raise OutputError(f"{path} is also an input. Give the output another name.")
            if problem := _why_not_replaceable(target):
                raise OutputError(f"Cannot write {path}: {problem}")
        tempfile.TemporaryFile(dir=target.parent).close()


@contextmanager
def atomic(path: PathLike, access: Access = PUBLIC, wait: float = drafts.WAIT) -> Iterator[Path]:
    """Give an empty file to write to, which takes the place of `path` if the block succeeds."""
    check_output(path)
    with output_errors(path):
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, "draft")
                draft.touch()
                yield draft
                with draft.open("rb") as source, Path(path).open("ab") as stream:
                    shutil.copyfileobj(source, stream)
            return
        with drafts.locked(resolved(path), wait), drafts.replacing(resolved(path), access) as draft:
            yield draft


@contextmanager
def lock(path: PathLike, wait: float = drafts.WAIT) -> Iterator[None]:
    """Keep every other writer from a model file, as around a load, an update and a save.

    Args:
        path: The file, which need not exist yet.
        wait: The seconds to wait for another writer, after which `OutputError` is raised.
    """
    check_output(path)
    with ExitStack() as stack:
        if not _is_stream(path):
            with output_errors(path):
                stack.enter_context(drafts.locked(resolved(path), wait))
        yield


def resolved(path: PathLike) -> Path:
    """The absolute path, with "~" and links followed."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _is_stream(path: PathLike) -> bool:
    """Whether this is a device or pipe, which must be written to and not replaced."""
    given = Path(path)
    if given.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    return given.is_char_device() or given.is_fifo()


def _why_not_replaceable(target: Path) -> str | None:
    """What would stop a draft from being renamed over this file."""
    import psutil

    if not os.access(target, os.W_OK):
        return "it is read-only."
    if str(target) in (mount.mountpoint for mount in psutil.disk_partitions(all=True)):
        return (
            "the file is a mount point, so it cannot be replaced in one step. Mount its folder "
            "instead, or write to another name."
        )
    folder = target.parent.stat()
    if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (
        0,
        folder.st_uid,
        target.stat().st_uid,
    ):
        return "in this folder only a file's owner may replace it. Write to another name."
    return None


@contextmanager
def output_errors(path: PathLike) -> Iterator[None]:
    """Turn an `OSError` in the block into an `OutputError` that names the path."""
    try:
        yield
    except (PenchantError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there was changed."
        ) from error
