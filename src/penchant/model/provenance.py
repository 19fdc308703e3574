"""The files that a model came from, which decide who may read it and where it may be saved."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from penchant.errors import OutputError
from penchant.io.output import PathLike, lock, resolved
from penchant.io.paths import access_of
from penchant.model import storage
from penchant.model.state import ModelState
from penchant.permissions import PUBLIC, Access


@dataclass(frozen=True)
class Provenance:
    """None of this is saved: a file's own permissions say who may read it."""

    access: Access = PUBLIC
    loaded_from: Path | None = None
    checksums: set[bytes | None] = field(default_factory=set)
    """Of that file as it was loaded, and as this model or a relative has written it since."""
    is_updated: bool = False

    @classmethod
    def of_file(cls, path: PathLike) -> Self:
        """For a model that is about to be loaded."""
        return cls(access_of(path), resolved(path), {storage.stored_checksum(path)})

    def updated(self, *sources: Any) -> Self:
        """For the model that an update makes with these inputs."""
        return replace(self, access=self.access & access_of(*sources), is_updated=True)

    def save(self, state: ModelState, path: PathLike, wait: float) -> None:
        """Write a model file, unless that would undo what another writer put there."""
        with lock(path, wait):
            in_place = resolved(path) == self.loaded_from
            known = {None, *self.checksums}
            if in_place and self.is_updated and storage.stored_checksum(path) not in known:
                raise OutputError(
                    f"{path} was replaced after this model was loaded from it, and saving the "
                    "update would undo that. Load it again and repeat the update, within "
                    "`with penchant.lock(path):` to keep other writers waiting."
                )
            storage.save(state, path, self.access)
            if in_place:
                self.checksums.add(storage.stored_checksum(path))
