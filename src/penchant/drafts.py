"""Atomic writes: a hidden draft beside the target is renamed over it once it is complete."""

import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from penchant import permissions
from penchant.errors import OutputError
from penchant.limits import real
from penchant.permissions import PUBLIC, Access

WAIT = 600.0
"""The seconds for which a writer waits for another, by default."""


@contextmanager
def replacing(target: Path, access: Access = PUBLIC, *, folder: bool = False) -> Iterator[Path]:
    """Give an empty file or folder, which takes the target's place if the block succeeds."""
    draft = _hidden(target, f"{secrets.token_hex(6)}.tmp")
    old = draft.with_suffix(".old")
    try:
        if folder:  # other accounts may write into it, so it gets its permissions now
            draft.mkdir()
            permissions.apply(draft, target, draft.stat().st_mode, access)
            yield draft
            if target.exists():  # a rename cannot replace a folder that has files in it
                target.rename(old)
        else:
            draft.touch(exist_ok=False)
            default_mode = draft.stat().st_mode  # as the umask and the folder's rules make it
            draft.unlink()
            draft.touch(0o600, exist_ok=False)
            yield draft
            _sync(draft, os.O_RDWR)
            permissions.apply(draft, target, default_mode, access)
        draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        _remove(draft)
        _remove(old)
    with suppress(OSError):  # not every system can sync a folder
        _sync(target.parent, os.O_RDONLY)


@contextmanager
def locked(target: Path, wait: float = WAIT) -> Iterator[None]:
    """Be the only writer of a target, and remove the drafts that killed writers left of it.

    A thread may take the lock again while it holds it.
    """
    from filelock import FileLock, Timeout

    wait = real("wait", wait, 0, float("inf"))
    target.parent.stat()  # raises for a missing folder, which filelock would make
    # Any account that may replace the target must be able to open a lock that a kill left behind.
    lock = FileLock(_hidden(target, "lock"), mode=0o666, is_singleton=True)
    try:
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            logging.getLogger("penchant").info("Waiting for another writer of %s.", target)
            held = lock.acquire(timeout=wait)
    except Timeout:
        raise OutputError(
            f"Another process is still writing {target} after {wait:g} s. Nothing there was "
            "changed. Try again when it ends, or give a model longer with wait= (--wait)."
        ) from None
    with held:
        if lock.lock_counter > 1:
            yield
            return
        try:
            _remove_stale_drafts(target)
            yield
        finally:
            _remove(Path(lock.lock_file))  # filelock lets go of a lock file that was deleted


def _hidden(target: Path, ending: str) -> Path:
    """A name beside the target, which is its own and short enough for any file system."""
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= 200 else hashlib.sha256(name).hexdigest()
    return target.with_name(f".{stem}.{ending}")


def _remove_stale_drafts(target: Path) -> None:
    pattern = re.compile(re.escape(_hidden(target, "").name) + r"[0-9a-f]{12}\.(tmp\w*|old)")
    with suppress(PermissionError):  # a folder that can be written but not listed
        for name in filter(pattern.fullmatch, os.listdir(target.parent)):  # noqa: PTH208
            _remove(target.with_name(name))


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
