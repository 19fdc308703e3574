"""Pickles with out-of-band arrays (PEP 574), which are sent uncopied and unpacked aligned."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.arrays import aligned

_SMALLEST = 1 << 20  # bytes that are worth a task of their own


@dataclass(frozen=True, repr=False)
class Buffer:
    """A slice of a pickle, and of each array that was left out of it."""

    slices: list[NDArray[np.uint8]]

    def __sizeof__(self) -> int:
        return sum(map(len, self.slices))


def pack(value: Any, most: int = 1) -> list[Buffer]:
    """A value in up to `most` equal buffers, which share its memory."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=arrays.append)
    flat_arrays = [
        np.frombuffer(it.raw(), np.uint8) for it in (pickle.PickleBuffer(pickled), *arrays)
    ]
    count = min(most, sum(map(len, flat_arrays)) // _SMALLEST + 1)
    cut = (np.array_split(whole, count) for whole in flat_arrays)
    return [Buffer(list(slices)) for slices in zip(*cut, strict=True)]


def unpack(buffers: list[Buffer]) -> Any:
    """A copy of the value, which is the caller's to change."""
    flat_arrays = []
    for slices in zip(*(buffer.slices for buffer in buffers), strict=True):
        size = sum(map(len, slices))
        storage = aligned(1, size // 4 + 1)[0].view(np.uint8)[:size]
        flat_arrays.append(np.concatenate(slices, out=storage))
    return pickle.loads(flat_arrays[0].data, buffers=flat_arrays[1:])
