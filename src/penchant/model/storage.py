"""The model file: safetensors, with a JSON description and a checksum. See docs/model-file.md."""

import hashlib
import io
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from penchant import limits
from penchant.errors import ModelFileError, PenchantError
from penchant.io.output import PathLike, atomic
from penchant.kernels import threads
from penchant.kernels.arrays import aligned
from penchant.model import serialization
from penchant.model.state import ModelState
from penchant.permissions import Access
from penchant.scorers.saved import Arrays, require

_LARGEST_HEADER = 100_000_000  # safetensors' own limit
_BLOCK = 1 << 19  # bytes that are hashed while they are still in the cache
_PAGE = 4096
_LARGE = 1 << 25  # bytes of a tensor whose pages are worth mapping on several threads
_TYPES = {"BOOL": "?", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{sign}{8 * size}": f"<{sign.lower()}{size}" for sign in "IU" for size in (1, 2, 4, 8)
}

# What taking apart JSON and arrays of the wrong structure can raise.
_MALFORMED = LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError


def save(state: ModelState, path: PathLike, access: Access) -> None:
    """Write a model file, whole or not at all.

    Tensors go straight from the model's memory; safetensors' own writer would copy them all twice.
    """
    description, arrays = serialization.flatten(state)
    digest = xxhash.xxh3_128()
    # The widest types come first, so that each tensor is aligned, and the checksum comes last.
    tensors = sorted(arrays.items(), key=lambda entry: (-entry[1].itemsize, entry[0]))
    checksum = "checksum", np.zeros(digest.digest_size, np.uint8)
    start = _start([*tensors, checksum], description)
    digest.update(start)
    with atomic(path, access) as draft, draft.open("wb") as file:
        file.write(start)
        for _, tensor in tensors:
            data = np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).ravel().view("B")
            digest.update(data.data)
            file.write(data.data)
        file.write(digest.digest())


def _start(tensors: list[tuple[str, NDArray[Any]]], description: dict[str, Any]) -> bytes:
    """The header of a file with the tensors in this order, and before it the header's size."""
    header: dict[str, Any] = {"__metadata__": {"penchant": json.dumps(description)}}
    names, place = {np.dtype(code): name for name, code in _TYPES.items()}, 0
    for name, tensor in tensors:
        offsets, place = [place, place + tensor.nbytes], place + tensor.nbytes
        kind = names[tensor.dtype.newbyteorder("<")]
        header[name] = {"dtype": kind, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def load(path: PathLike) -> ModelState:
    """Read a model file. Nothing in it is run, and nothing is trusted.

    Each tensor is read straight into the memory that the model then uses. The file is not mapped,
    because a mapping would change or crash the model if the file were later overwritten in place.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            description, arrays = _read(file, path)
        return serialization.rebuild(description, arrays)
    except (ModelFileError, MemoryError):
        raise
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (PenchantError, *_MALFORMED) as error:
        raise ModelFileError(
            f"{path} is not a valid penchant model ({error}). Restore it from a copy, or fit again."
        ) from error


def stored_checksum(path: PathLike) -> bytes | None:
    """The checksum in a model file, unverified. None if there is no such file."""
    with suppress(OSError, *_MALFORMED):
        if (model := Path(path).expanduser()).is_file():
            with model.open("rb") as file:
                size = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)
                start, stop = json.loads(file.read(size))["checksum"]["data_offsets"]
                file.seek(start, io.SEEK_CUR)
                return file.read(min(stop - start, _PAGE))
    return None


def _read(file: io.BufferedReader, path: PathLike) -> tuple[dict[str, Any], Arrays]:
    """The description and the tensors of a file whose version and checksum are right."""
    start = file.read(8)
    size = int.from_bytes(start, "little")
    text = file.read(size if size <= _LARGEST_HEADER else 0)
    try:
        header = json.loads(text)
        description = json.loads(header.pop("__metadata__")["penchant"])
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
    damaged = ModelFileError(
        f"{path} is cut short or changed: its checksum is wrong. Restore it from a copy, or "
        "fit again."
    )
    tensors = sorted(header.items(), key=lambda entry: entry[1]["data_offsets"])
    if (total := file.seek(0, io.SEEK_END) - 8 - size) != tensors[-1][1]["data_offsets"][1]:
        raise damaged
    limits.check_memory(f"Loading {path}", total, "Load it on a larger machine.")
    file.seek(8 + size)
    digest: Any = hashlib.sha256() if description["format"] == 1 else xxhash.xxh3_128()
    digest.update(start + text)
    arrays, place = {}, 0
    for name, tensor in tensors:
        dtype, shape = np.dtype(_TYPES[tensor["dtype"]]), tensor["shape"]
        end = place + dtype.itemsize * math.prod(map(int, shape))
        is_next = tensor["data_offsets"] == [place, end] and place <= end <= total
        require(is_next, f"{name} is not where its shape says")
        memory = _memory(end - place)
        for at in range(0, len(memory), _BLOCK):
            file.readinto(block := memory[at : at + _BLOCK].data)
            if name != "checksum":
                digest.update(block)
        arrays[name], place = memory.view(dtype).reshape(shape), end
    if arrays.pop("checksum").tobytes() != digest.digest():
        raise damaged
    return description, arrays


def _memory(size: int) -> NDArray[np.uint8]:
    """Bytes that start on a cache line. Mapping new pages takes as long as reading into them."""
    memory: NDArray[np.uint8] = aligned(1, size // 4 + 1)[0].view(np.uint8)[:size]
    if size > _LARGE:
        threads.each(lambda at: memory[at : at + _LARGE : _PAGE].fill(0), range(0, size, _LARGE))
    return memory
