"""Who may read an output: nobody who could not read the files that it came from."""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Access:
    """Who may read some data, besides its owner."""

    everyone: bool = True
    group: int | None = None
    """The one group that may, if not everyone."""

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        """The readers of a file or folder. A pipe or a terminal restricts nobody."""
        mode = status.st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return cls()
        if not mode & stat.S_IRGRP:
            return cls(everyone=False)
        return cls() if mode & stat.S_IROTH else cls(False, status.st_gid)

    def __and__(self, other: "Access") -> "Access":
        if self.everyone or other.everyone:
            return other if self.everyone else self
        return self if self == other else Access(everyone=False)


PUBLIC = Access()


def apply(draft: Path, target: Path, default_mode: int, access: Access) -> None:
    """Give a draft the owner, group and mode of the target that it replaces, within `access`."""
    old = target.stat() if target.exists() else None
    mode = stat.S_IMODE(default_mode if old is None else old.st_mode)
    group = access.group if old is None else old.st_gid
    if group is not None and os.name == "posix":
        for owner in (-1, -1 if old is None else old.st_uid):  # only root may give a file away
            with suppress(OSError):
                os.chown(draft, owner, group)
    actual = draft.stat().st_gid
    if old is not None and actual != group:  # its rights must not pass to another group
        mode &= ~0o070 | (mode & 0o007) << 3
    if not access.everyone:
        mode &= ~0o007 if actual == access.group else ~0o077
    if old is not None and mode == stat.S_IMODE(old.st_mode):
        with suppress(OSError):
            shutil.copystat(target, draft)  # for an access control list
        os.utime(draft)
    draft.chmod(mode)
