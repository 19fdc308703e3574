"""Output files that are checked before any work is done, and written atomically."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import Any, TypeAlias

from penchant import drafts
from penchant.errors import OutputError, PenchantError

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
            if any(map(target.samefile, _files(inputs))):
                raise OutputError(f"{path} is also an input. Give the output another name.")
            if not os.access(target, os.W_OK):
                raise OutputError(f"Cannot write {path}: it is read-only.")
        tempfile.TemporaryFile(dir=target.parent).close()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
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
        with drafts.replacing(resolved(path)) as draft:
            yield draft


def resolved(path: PathLike) -> Path:
    """The absolute path, with "~" and links followed."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _is_stream(path: PathLike) -> bool:
    """Whether this is a device or pipe, which must be written to and not replaced."""
    given = Path(path)
    if given.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    return given.is_char_device() or given.is_fifo()


def _files(inputs: Iterable[Any]) -> Iterator[Path]:
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            given = Path(source).expanduser()
            if given.is_dir():
                yield from given.rglob("*.parquet")
            elif given.exists():
                yield given
            else:
                yield from map(Path, glob(str(given), recursive=True))  # noqa: PTH207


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
