"""Vector loops for Numba kernels, written as LLVM IR.

Left to the auto-vectoriser, the order of a sum would depend on the loop around it, and so on how
the work was shared among threads. Here a vector is always one cache line, which LLVM splits into
the host's registers, and the order is fixed. These loops also compile several times faster.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml.runtime.memory import CACHE_LINE

# Dot products that share a load of x. Their sums fill ten of AVX2's sixteen registers.
_GROUP = 5

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def padded(columns: int) -> int:
    """The length that `axpy` needs in its target: whole vectors of either float type."""
    lanes = CACHE_LINE // 4
    return -(-columns // lanes) * lanes


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        _prefetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def opaque(typing: Any, counter: Any) -> Any:
    """The same integer, from a source that LLVM cannot see through to unroll a loop on it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _opaque(builder, args[0])

    return counter(counter), generate


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c in float64, fused if the CPU can."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.fmuladd.f64", args[0].type, *args)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, count: Any) -> Any:
    """An uninitialised float64 array of a constant size, which lives as long as its caller."""
    kind = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)
        context.populate_array(
            array, data=data, shape=args, strides=[_INT64(8)], itemsize=8, meminfo=None
        )
        return array._getvalue()

    return kind(count), generate


@intrinsic
def dots(typing: Any, x: Any, weights: Any, chosen: Any, out: Any, upcoming: Any) -> Any:
    """out[k] = x . weights[chosen[k]], while prefetching the row `upcoming`, as long as x.

    `out` is float64 and the other floats have one type. Rows of `weights` may be longer than x.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        x, weights, chosen, out, upcoming = _arrays(context, builder, signature.args, args)
        lines = _Lines(builder, x)
        stride = builder.extract_value(weights.shape, 1)

        def group(first: Any, size: int) -> None:
            places = [builder.add(first, _INT64(k)) for k in range(size)]
            numbers = [builder.load(builder.gep(chosen.data, [place])) for place in places]
            rows = [builder.gep(weights.data, [builder.mul(n, stride)]) for n in numbers]
            sums = [cgutils.alloca_once_value(builder, lines.vector(None)) for _ in rows]

            def accumulate(at: Any, mask: Any) -> None:
                _prefetch(builder, builder.gep(upcoming.data, [at]))
                line = lines.load(x.data, at, mask)
                for row, total in zip(rows, sums, strict=True):
                    term = lines.load(row, at, mask)
                    builder.store(lines.fma(line, term, builder.load(total)), total)

            lines.for_each(accumulate)
            for place, total in zip(places, sums, strict=True):
                value = builder.fpext(lines.sum(builder.load(total)), ir.DoubleType())
                builder.store(value, builder.gep(out.data, [place]))

        # Rows seldom start on a line, so their last values may lie in one line more.
        _prefetch(builder, builder.gep(upcoming.data, [builder.sub(x.nitems, _INT64(1))]))
        with cgutils.for_range_slice(builder, _INT64(0), chosen.nitems, _INT64(_GROUP)) as (at, _):
            left = builder.sub(chosen.nitems, at)
            for size in range(1, _GROUP + 1):
                test = ">=" if size == _GROUP else "=="
                with builder.if_then(builder.icmp_signed(test, left, _INT64(size))):
                    group(at, size)

    if x.dtype != weights.dtype or out.dtype != types.float64:
        return None
    return types.void(x, weights, chosen, out, upcoming), generate


@intrinsic
def axpy(typing: Any, factor: Any, x: Any, target: Any) -> Any:
    """target += factor * x. The target may be the wider float, and has `padded(len(x))` items."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        x, target = _arrays(context, builder, signature.args[1:], args[1:])
        lines = _Lines(builder, x)
        factor = lines.splat(args[0])

        def add(at: Any, mask: Any) -> None:
            line = builder.fpext(lines.load(x.data, at, mask), factor.type)
            total = lines.fma(factor, line, lines.load(target.data, at))
            builder.store(total, lines.address(target.data, at), align=1)

        lines.for_each(add)

    return types.void(target.dtype, x, target), generate


@intrinsic
def mix(typing: Any, factors: Any, chosen: Any, rows: Any, target: Any) -> Any:
    """target = factors @ rows[chosen], summed in registers. The target is padded as for `axpy`.

    `chosen` is unsigned, and `factors` may be the narrower float.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        factors, chosen, rows, target = _arrays(context, builder, signature.args, args)
        lines = _Lines(builder, rows)
        lines.length = stride = builder.extract_value(rows.shape, 1)

        def add(at: Any, mask: Any) -> None:
            total = cgutils.alloca_once_value(builder, lines.vector(None))
            with cgutils.for_range(builder, chosen.nitems) as loop:
                number, factor = (
                    builder.load(builder.gep(array.data, [loop.index]))
                    for array in (chosen, factors)
                )
                start = builder.add(builder.mul(builder.zext(number, _INT64), stride), at)
                factor = lines.splat(builder.fpext(factor, lines.vector.element))
                line = lines.load(rows.data, start, mask)
                builder.store(lines.fma(factor, line, builder.load(total)), total)
            builder.store(builder.load(total), lines.address(target.data, at), align=1)

        lines.for_each(add)

    return types.void(factors, chosen, rows, target), generate


class _Lines:
    """Emits operations on the vectors that an array of floats divides into."""

    def __init__(self, builder: Any, array: Any) -> None:
        self.builder, self.length = builder, array.nitems
        element = array.data.type.pointee
        self.lanes = CACHE_LINE // (4 if element == ir.FloatType() else 8)
        self.vector = ir.VectorType(element, self.lanes)

    def for_each(self, body: Callable[[Any, Any], None]) -> None:
        """Emit `body(offset, mask)` for the whole vectors, with no mask, and then for the rest."""
        builder = self.builder
        whole = builder.and_(self.length, _INT64(-self.lanes))
        step = _opaque(builder, _INT64(self.lanes))  # unrolling would only cost compile time
        with cgutils.for_range_slice(builder, _INT64(0), whole, step) as (at, _):
            body(at, None)
        rest = builder.trunc(builder.sub(self.length, whole), _INT32)
        with builder.if_then(builder.icmp_signed(">", rest, _INT32(0))):
            body(whole, builder.icmp_signed("<", _integers(range(self.lanes)), self.splat(rest)))

    def address(self, data: Any, at: Any) -> Any:
        vector = ir.VectorType(data.type.pointee, self.lanes)
        return self.builder.bitcast(self.builder.gep(data, [at]), vector.as_pointer())

    def load(self, data: Any, at: Any, mask: Any = None) -> Any:
        """The lanes outside `mask` are zero, and their memory is not touched."""
        address = self.address(data, at)
        if mask is None:
            return self.builder.load(address, align=1)
        name = f"llvm.masked.load.{_suffix(self.vector)}.p0"
        return _call(self.builder, name, self.vector, address, _INT32(1), mask, self.vector(None))

    def splat(self, value: Any) -> Any:
        vector = ir.VectorType(value.type, self.lanes)(None)
        vector = self.builder.insert_element(vector, value, _INT32(0))
        return self._pick(vector, [0] * self.lanes)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return _call(self.builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)

    def sum(self, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low, high = self._pick(vector, range(half)), self._pick(vector, range(half, 2 * half))
            vector = self.builder.fadd(low, high)
        return self.builder.extract_element(vector, _INT32(0))

    def _pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, _integers(lanes))


def _arrays(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    pairs = zip(kinds, values, strict=True)
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs]


def _integers(values: Sequence[int]) -> Any:
    return ir.VectorType(_INT32, len(values))(list(values))


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _opaque(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    return builder.asm(kind, "", "=r,0", [value], side_effect=False)


def _prefetch(builder: Any, address: Any) -> None:
    for_reading, into_all_levels, data_cache = _INT32(0), _INT32(3), _INT32(1)
    address = builder.bitcast(address, cgutils.voidptr_t)
    hints = for_reading, into_all_levels, data_cache
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)
