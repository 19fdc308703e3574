"""Atomic writes: a hidden draft beside the target is renamed over it once it is complete."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path, *, folder: bool = False) -> Iterator[Path]:
    """Give an empty file or folder, which takes the target's place if the block succeeds."""
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    old, exists = draft.with_suffix(".old"), target.exists()
    try:
        if folder:
            draft.mkdir()
        else:
            draft.touch(0o600 if exists else 0o666, exist_ok=False)
        # Noted now, because some writers put a file of their own in the draft's place.
        mode = (target if exists else draft).stat().st_mode
        yield draft
        if not folder:
            _sync(draft, os.O_RDWR)
        elif target.exists():  # a rename cannot replace a folder that has files in it
            target.rename(old)
        draft.chmod(mode & 0o777)
        draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in draft, old:
            shutil.rmtree(leftover, True) if folder else leftover.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can sync a folder
        _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
