"""Explicit vectors of floats for Numba, which alone keeps loops to 256 bits.

A vector is a value in registers with `+`, `-` and `*`. A `Tile` is a tuple of vectors: a small
matrix in registers. LLVM splits both into what the processor has: AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import models, overload, register_model

from penchant.kernels.compiler import primitive

Tile: TypeAlias = Any

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_AVX512 = "+avx512f" in _FEATURES
# Tiles are sized to fill half of the registers, which is enough to hide an addition's latency.
TILE_HEIGHT, TILE_WIDTH = (8, 32) if _AVX512 else (4, 16)
REGISTER = 16 if _AVX512 else 8  # floats; NEON has half as many, in twice as many registers

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLAGS = ("contract", "nsz")


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"Vector({lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _pointer(context: Any, builder: Any, signature: Any, values: Any, lanes: int = 1) -> Any:
    """The address of `array[index]`, where those are a primitive's first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    if context.enable_boundscheck and lanes:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return (
        pointer
        if lanes <= 1
        else builder.bitcast(pointer, ir.VectorType(_FLOAT, lanes).as_pointer())
    )


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), scalar, _INT(0))
    return _shuffle(builder, single, [0] * lanes)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, _VectorType):
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32), lanes)


@primitive
def zeros(typing: Any, lanes: Any) -> Any:
    """A vector of zeros. `lanes` is a constant."""
    vector = _VectorType(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@primitive
def zero_tile(typing: Any, height: Any, lanes: Any) -> Any:
    """A tile of zeros. Both sizes are constants."""
    tile = types.UniTuple(_VectorType(lanes.literal_value), height.literal_value)
    return tile(height, lanes), lambda context, *_: context.get_constant_null(tile)


@primitive
def load(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The floats from `array[index]` on: as many as the constant or the vector `like` says."""
    vector = like if isinstance(like, _VectorType) else _VectorType(like.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, vector.lanes), align=4)

    return vector(array, index, like), generate


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values, vector.lanes), 4)

    return types.void(array, index, vector), generate


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(
            _pointer(context, builder, signature, values, 0), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, index), generate


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, lanes = values[0], vector.lanes
        while lanes > 1:
            lanes //= 2
            halves = (_shuffle(builder, value, [*range(at, at + lanes)]) for at in (0, lanes))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _INT(0))

    return types.float32(vector), generate


@primitive
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors as one vector, in a third of the instructions of four `total`s."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fold(left: Any, right: Any, run: int) -> Any:
            """Each run of `run` lanes, through both vectors, becomes the sum of its halves."""
            size = left.type.count * (1 if right is left else 2)
            low = [lane for lane in range(size) if lane % run < run // 2]
            masks = (ir.VectorType(_INT, len(low))([n + by for n in low]) for by in (0, run // 2))
            return builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        run = a.lanes // 2
        value = fold(fold(values[0], values[1], a.lanes), fold(values[2], values[3], a.lanes), run)
        while (run := run // 2) > 1:
            value = fold(value, value, run)
        return value

    return _VectorType(4)(a, b, c, d), generate


@primitive
def vector_of(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A vector of four floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type.llvm(None)
        for at, value in enumerate(values):
            vector = builder.insert_element(vector, value, _INT(at))
        return vector

    return _VectorType(4)(*[types.float32] * 4), generate


@primitive
def gather_columns(typing: Any, table: Any, rows: Any, start: Any) -> Any:
    """`table[rows[start : start + 8]].T` as a tile, for a contiguous table of four columns."""
    tile = types.UniTuple(_VectorType(8), 4)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def mixed(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(_INT, 8)(lanes))

        def row(at: int) -> Any:
            index = builder.load(builder.gep(indices, [builder.add(values[2], values[2].type(at))]))
            index = context.cast(builder, index, rows.dtype, types.intp)
            return builder.load(builder.gep(first, [index]), align=4)

        data, indices = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip((table, rows), values, strict=False)
        )
        first = builder.bitcast(data, _VectorType(4).llvm.as_pointer())
        # Rows k and k + 4 share a vector, and then each half is transposed by itself.
        a, b, c, d = (mixed(row(k), row(k + 4), [*range(8)]) for k in range(4))
        columns = []
        for woven in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]):
            left, right = mixed(a, b, woven), mixed(c, d, woven)
            for paired in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]):
                columns.append(mixed(left, right, paired))
        return cgutils.pack_array(builder, columns)

    return tile(table, rows, start), generate


@primitive
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """One float of a vector."""
    return types.float32(vector, index), lambda _, builder, __, values: builder.extract_element(
        *values
    )


@primitive
def at_least(typing: Any, vector: Any, floor: Any) -> Any:
    """Raise each lane to a floor. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = _spread(context, builder, values[1], floor, vector.lanes)
        return builder.select(builder.fcmp_ordered(">", low, values[0]), low, values[0])

    return vector(vector, floor), generate


@primitive
def above(typing: Any, vector: Any, floor: Any) -> Any:
    """1 in each lane that is above a floor, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = _spread(context, builder, values[1], floor, vector.lanes)
        return builder.uitofp(builder.fcmp_ordered(">", values[0], low), vector.llvm)

    return vector(vector, floor), generate


@primitive
def reaching(typing: Any, vector: Any, threshold: Any) -> Any:
    """An integer with one bit set for each lane at or above the threshold."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _spread(context, builder, values[1], threshold, vector.lanes)
        bits = builder.bitcast(
            builder.fcmp_ordered(">=", values[0], limit), ir.IntType(vector.lanes)
        )
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, threshold), generate


@primitive
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.uint64(bits), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.true_bit
    )


@primitive
def add_outer(typing: Any, array: Any, index: Any, axis: Any, vector: Any, tile: Any) -> Any:
    """The tile plus an outer product: the floats from `array[index]` along `axis`, by a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _pointer(context, builder, signature, values)
        width = builder.extract_value(
            context.make_array(array)(context, builder, values[0]).shape, 1
        )
        step = builder.select(cgutils.is_null(builder, values[2]), width, width.type(1))
        rows = []
        for row, sums in enumerate(cgutils.unpack_tuple(builder, values[4])):
            scalar = builder.load(builder.gep(first, [builder.mul(step, step.type(row))]))
            product = builder.fmul(_splat(builder, scalar, vector.lanes), values[3], flags=_FLAGS)
            rows.append(builder.fadd(sums, product, flags=_FLAGS))
        return cgutils.pack_array(builder, rows)

    return tile(array, index, axis, vector, tile), generate


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator join two vectors, or a vector and a number."""

    @primitive
    def apply(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _VectorType) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            operands = [_spread(context, builder, *pair, vector.lanes) for pair in pairs]
            return getattr(builder, instruction)(*operands, flags=_FLAGS)

        return vector(left, right), generate

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if isinstance(left, _VectorType) or isinstance(right, _VectorType):
            return lambda left, right: apply(left, right)
        return None

    overload(python_operator, jit_options={"forceinline": True})(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
