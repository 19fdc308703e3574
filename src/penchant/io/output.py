"""Output files that are either whole or not there."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import Any, TypeAlias

from penchant.errors import OutputError, PenchantError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[Any] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    with _explained(path):
        if _is_stream(path):
            return
        target = _target(path)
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
    with _explained(path):
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, "draft")
                draft.touch()
                yield draft
                with draft.open("rb") as source, Path(path).open("ab") as stream:
                    shutil.copyfileobj(source, stream)
            return
        target = _target(path)
        draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
        try:
            replacing = target.exists()
            draft.touch(0o600 if replacing else 0o666, exist_ok=False)
            # Noted now, because some writers put a file of their own in the draft's place.
            mode = (target if replacing else draft).stat().st_mode
            yield draft
            _sync(draft, os.O_RDWR)
            draft.chmod(mode & 0o777)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        with suppress(OSError):  # not every system can sync a folder
            _sync(target.parent, os.O_RDONLY)


def _target(path: PathLike) -> Path:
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


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (PenchantError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there was changed."
        ) from error
