"""The model file: safetensors, with a JSON description and a checksum. See docs/model-file.md."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from penchant import limits
from penchant.errors import ModelFileError, PenchantError
from penchant.io.output import PathLike, atomic
from penchant.kernels import threads
from penchant.model import serialization
from penchant.model.state import ModelState

_CHECKSUM_BYTES = 32
_LARGEST_HEADER = 100_000_000  # safetensors' own limit


def save(state: ModelState, path: PathLike) -> None:
    """Write a model file, whole or not at all."""
    description, arrays = serialization.flatten(state)
    arrays["checksum"] = np.zeros(_CHECKSUM_BYTES, np.uint8)
    with atomic(path) as draft:
        data = safetensors.numpy.save(arrays, {"penchant": json.dumps(description)})
        size = int.from_bytes(data[:8], "little")
        place = _checksum_place(size, json.loads(data[8 : 8 + size]))
        with draft.open("wb") as file:
            checksum, _ = _together(lambda: _checksum(data, place), lambda: file.write(data))
            file.seek(place)
            file.write(checksum)


def load(path: PathLike) -> ModelState:
    """Read a model file. Nothing in it is run, and nothing is trusted."""
    try:
        with Path(path).expanduser().open("rb") as file:
            description, data = _verified(file, path)
        arrays = safetensors.numpy.load(data)
        del data
        return serialization.rebuild(description, arrays)
    except (ModelFileError, MemoryError):
        raise
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (PenchantError, SafetensorError, *_MALFORMED) as error:
        raise ModelFileError(
            f"{path} is not a valid penchant model ({error}). Restore it from a copy, or fit again."
        ) from error


# What taking apart JSON and arrays of the wrong structure can raise.
_MALFORMED = LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError


def _verified(file: BinaryIO, path: PathLike) -> tuple[dict[str, Any], bytes]:
    """The description and the bytes of a file whose version and checksum are right."""
    size = int.from_bytes(file.read(8), "little")
    try:
        header = json.loads(file.read(size if size <= _LARGEST_HEADER else 0))
        description = json.loads(header["__metadata__"]["penchant"])
    except _MALFORMED:
        raise ModelFileError(
            f"{path} is not a penchant model, or its start is damaged. Give a file written by "
            "`penchant fit` or Model.save."
        ) from None
    if description["format"] > serialization.FORMAT:
        raise ModelFileError(
            f"{path} has format {description['format']}, and this penchant reads up to "
            f"{serialization.FORMAT}. Upgrade penchant."
        )
    limits.check_memory(f"Loading {path}", 2 * file.seek(0, 2), "Load it on a larger machine.")
    file.seek(0)
    data, place = file.read(), _checksum_place(size, header)
    if data[place : place + _CHECKSUM_BYTES] != _checksum(data, place):
        raise ModelFileError(
            f"{path} is cut short or changed: its checksum is wrong. Restore it from a copy, or "
            "fit again."
        )
    return description, data


def _together(*jobs: Callable[[], Any]) -> list[Any]:
    return threads.each(lambda job: job(), jobs)


def _checksum_place(header_size: int, header: dict[str, Any]) -> int:
    return int(8 + header_size + header["checksum"]["data_offsets"][0])


def _checksum(data: bytes, place: int) -> bytes:
    """The SHA-256 of every byte but the checksum's own."""
    digest = hashlib.sha256(memoryview(data)[:place])
    digest.update(memoryview(data)[place + _CHECKSUM_BYTES :])
    return digest.digest()
