"""Counters through which one thread hands finished work to another, inside a kernel."""

from typing import Any

from numba import types

from penchant.kernels.compiler import primitive


@primitive
def acquire(typing: Any, counters: Any, index: Any) -> Any:
    """Read an int64 counter, and with it everything written before its `release`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(counters)(context, builder, values[0]).data
        return builder.load_atomic(builder.gep(first, [values[1]]), "acquire", 8)

    return types.int64(counters, types.intp), generate


@primitive
def release(typing: Any, counters: Any, index: Any, value: Any) -> Any:
    """Write an int64 counter, after everything this thread wrote before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = context.make_array(counters)(context, builder, values[0]).data
        builder.store_atomic(values[2], builder.gep(first, [values[1]]), "release", 8)

    return types.void(counters, types.intp, types.int64), generate
