import numpy as np
import pytest

from penchant.cluster.buffers import pack, unpack


@pytest.mark.parametrize(("size", "most", "count"), [(41, 3, 1), (10**6, 1, 1), (10**6, 3, 3)])
def test_unpacking_gives_aligned_copies(size, most, count):
    array = np.arange(size, dtype=np.float32)[1:]
    buffers = pack((array, np.empty(0), "text"), most)
    copy, empty, text = unpack(buffers)
    assert (len(buffers), empty.size, text) == (count, 0, "text")
    np.testing.assert_array_equal(copy, array)
    assert copy.ctypes.data % 64 == 0
    assert not np.shares_memory(copy, array)
