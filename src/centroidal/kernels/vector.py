"""An LLVM vector type for Numba. LLVM splits a wide vector over the registers that it has.

Operators work lane by lane and broadcast scalars. Loads and stores index an array's flat,
contiguous data, and check nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from centroidal.kernels.target import BYTE_DOT_BITS

LANES = 16  # Columns that are handled at once along a row.

_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # Callers leave out the first parameter, Numba's context.
_literal_intrinsic = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


class _Emitter:
    """Writes the instructions of one call, whose arguments have the types `kinds`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        self.context, self.ir, self.kinds, self.values = context, builder, kinds, values

    def operand(self, position: int, vector: Vector) -> Any:
        """An argument as a vector, broadcast if it is a scalar."""
        kind, value = self.kinds[position], self.values[position]
        if isinstance(kind, Vector):
            return value
        return self.broadcast(self.context.cast(self.ir, value, kind, vector.dtype), vector.lanes)

    def broadcast(self, scalar: Any, lanes: int) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
        return self.pick(self.ir.insert_element(empty, scalar, _I32(0)), [0] * lanes)

    def pick(self, first: Any, lanes: Any, second: Any = None) -> Any:
        order = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
        return self.ir.shuffle_vector(first, second or first, order)

    def address(self, vector: Vector, position: int = 0) -> Any:
        """A pointer to the element that an array argument and the index after it name."""
        array = self.context.make_array(self.kinds[position])
        data = array(self.context, self.ir, self.values[position]).data
        element = self.ir.gep(data, [self.values[position + 1]])
        return self.ir.bitcast(element, self.context.get_value_type(vector).as_pointer())

    def count_is(self, relation: str, bound: int) -> Any:
        """Compare the count that follows an array and an index."""
        return self.ir.icmp_signed(relation, self.values[2], self.values[2].type(bound))

    def first_lanes(self, lanes: int) -> Any:
        count = self.broadcast(self.ir.trunc(self.values[2], _I32), lanes)
        return self.ir.icmp_signed("<", ir.Constant(count.type, list(range(lanes))), count)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), args)

    def lanewise(self, name: str, vector: Vector) -> Any:
        args = [self.operand(position, vector) for position in range(len(self.values))]
        return self.call(f"llvm.{name}.{_suffix(vector)}", args[0].type, *args)

    def extreme(self, relation: str, a: Any, b: Any) -> Any:
        return self.ir.select(self.ir.fcmp_ordered(relation, a, b), a, b)

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the upper half of the lanes with the lower half until one is left."""
        value = self.values[0]
        while half := value.type.count // 2:
            value = combine(self.pick(value, range(half)), self.pick(value, range(half, 2 * half)))
        return self.ir.extract_element(value, _I32(0))


def _suffix(vector: Vector) -> str:
    letter = "f" if isinstance(vector.dtype, types.Float) else "i"
    return f"v{vector.lanes}{letter}{vector.dtype.bitwidth}"


def _lowering(emit: Callable[[_Emitter], Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(_Emitter(context, builder, signature.args, values))
        return context.get_dummy_value() if signature.return_type == types.void else value

    return lower


def _define_operator(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def vector_among(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    def result(a: Any, b: Any) -> Any:
        vector = vector_among(a, b)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def apply(e: _Emitter) -> Any:
        vector = vector_among(*e.kinds)
        real = isinstance(vector.dtype, types.Float)
        return emit(e.ir, real, e.operand(0, vector), e.operand(1, vector))

    type_callable(function)(lambda _: result)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(_lowering(apply))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: getattr(builder, "f" * real + name)(a, b)


def _comparison(relation: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: (builder.fcmp_ordered if real else builder.icmp_signed)(
        relation, a, b
    )


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lshift: "shl",
}.items():
    _define_operator(_function, _arithmetic(_name))
for _function, _name in {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.gt: ">",
}.items():
    _define_operator(_function, _comparison(_name), compares=True)


@_literal_intrinsic
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector(scalar, lanes), _lowering(lambda e: e.operand(0, vector))


@intrinsic
def ramp(_: Any, first: Any) -> Any:
    """`LANES` consecutive integers."""
    vector = Vector(types.int64, LANES)
    steps = ir.Constant(ir.VectorType(ir.IntType(64), LANES), list(range(LANES)))
    return vector(types.int64), _lowering(lambda e: e.ir.add(e.operand(0, vector), steps))


@intrinsic
def lower_half(_: Any, vector: Any) -> Any:
    half = Vector(vector.dtype, vector.lanes // 2)
    return half(vector), _lowering(lambda e: e.pick(e.values[0], range(half.lanes)))


@intrinsic
def lanes(_: Any, vector: Any) -> Any:
    return types.intp(vector), _lowering(lambda e: e.context.get_constant(types.intp, vector.lanes))


@_literal_intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    emit = _lowering(lambda e: e.ir.load(e.address(vector), align=1))
    return vector(array, types.intp, lanes), emit


@intrinsic
def load_like(_: Any, array: Any, index: Any, model: Any) -> Any:
    """Load a vector of the same type as `model`."""
    emit = _lowering(lambda e: e.ir.load(e.address(model), align=1))
    return model(array, types.intp, model), emit


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any, dtype: Any) -> Any:
    """Load `count` values of `dtype`, up to `LANES`; the other lanes are zero and not read."""
    vector = Vector(dtype.instance_type, LANES)

    def masked_load(e: _Emitter, lanes: int) -> Any:
        part = Vector(vector.dtype, lanes)
        zero = ir.Constant(e.context.get_value_type(part), None)
        name, mask = f"llvm.masked.load.{_suffix(part)}.p0", e.first_lanes(lanes)
        loaded = e.call(name, zero.type, e.address(part), _I32(1), mask, zero)
        return e.pick(loaded, [min(lane, lanes) for lane in range(LANES)], zero)

    def emit(e: _Emitter) -> Any:
        address = e.address(vector)
        result = cgutils.alloca_once(e.ir, e.context.get_value_type(vector))
        # Worth a branch: masked access is slow on NEON, and AMD does not prefetch for it.
        with e.ir.if_else(e.count_is(">=", LANES), likely=True) as (whole, part):
            with whole:
                e.ir.store(e.ir.load(address, align=1), result)
            with part, e.ir.if_else(e.count_is("<=", 4)) as (few, many):
                # Even the lanes that are masked off bring their cache lines in.
                with few:
                    e.ir.store(masked_load(e, 4), result)
                with many:
                    e.ir.store(masked_load(e, LANES), result)
        return e.ir.load(result)

    return vector(array, types.intp, types.intp, dtype), _lowering(emit)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    emit = _lowering(lambda e: e.ir.store(e.values[2], e.address(vector), align=1))
    return types.void(array, types.intp, vector), emit


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        name = f"llvm.masked.store.{_suffix(vector)}.p0"
        address, value = e.address(vector), e.values[3]
        with e.ir.if_else(e.count_is(">=", LANES), likely=True) as (whole, part):
            with whole:
                e.ir.store(value, address, align=1)
            with part:
                e.call(name, ir.VoidType(), value, address, _I32(1), e.first_lanes(LANES))

    return types.void(array, types.intp, types.intp, vector), _lowering(emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(e: _Emitter) -> Any:
        address = e.address(Vector(types.uint8, 1))
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.intp), _lowering(emit)


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Mark a loop of one or two turns, which LLVM would slow down by unrolling it for many."""

    def emit(e: _Emitter) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        e.ir.call(nothing, [], attrs=("convergent", "readnone"))

    return types.void(), _lowering(emit)


@_literal_intrinsic
def transpose(_: Any, target: Any, index: Any, stride: Any, square: Any, start: Any) -> Any:
    """Store the columns of the `LANES` × `LANES` values at `square[start]`, `stride` apart."""
    vector, half = Vector(square.dtype, LANES), LANES // 2
    zips = [[at + i // 2 + i % 2 * LANES for i in range(LANES)] for at in (0, half)]

    def emit(e: _Emitter) -> Any:
        source, first = e.address(vector, 3), e.address(vector)
        rows = [e.ir.load(e.ir.gep(source, [_I32(i)]), align=1) for i in range(LANES)]
        for _ in range(LANES.bit_length() - 1):
            rows = [e.pick(rows[i], order, rows[i + half]) for i in range(half) for order in zips]
        for i, row in enumerate(rows):
            e.ir.store(row, e.ir.gep(first, [_I32(i * stride.literal_value // LANES)]), align=1)

    return types.void(target, types.intp, stride, square, types.intp), _lowering(emit)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert to another floating-point type, from integers or floats."""
    result = Vector(dtype.instance_type, vector.lanes)

    def emit(e: _Emitter) -> Any:
        wider = result.dtype.bitwidth > vector.dtype.bitwidth
        real = isinstance(vector.dtype, types.Float)
        cast = (e.ir.fpext if wider else e.ir.fptrunc) if real else e.ir.sitofp
        return (
            e.values[0] if result == vector else cast(e.values[0], e.context.get_value_type(result))
        )

    return result(vector, dtype), _lowering(emit)


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    result = Vector(dtype.instance_type, vector.lanes)
    emit = _lowering(lambda e: e.ir.bitcast(e.values[0], e.context.get_value_type(result)))
    return result(vector, dtype), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, fused where the processor can."""
    return a(a, b, c), _lowering(lambda e: e.lanewise("fmuladd", a))


@intrinsic
def product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding takes from a × b, exactly."""

    def emit(e: _Emitter) -> Any:
        x, y = e.operand(0, a), e.operand(1, a)
        return e.call(f"llvm.fma.{_suffix(a)}", x.type, x, y, e.ir.fneg(e.ir.fmul(x, y)))

    return a(a, b), _lowering(emit)


@intrinsic
def byte_dot(_: Any, unsigned: Any, signed: Any, total: Any) -> Any:
    """Add four byte products to each 32-bit lane. All three arguments only carry bits."""

    def emit(e: _Emitter) -> Any:
        if not BYTE_DOT_BITS:
            return e.values[2]  # Never reached: without the instruction, nothing is quantised.
        lanes = BYTE_DOT_BITS // 32
        words = ir.VectorType(_I32, lanes)
        takes_bytes = llvmlite.binding.llvm_version_info >= (22,)
        factor = ir.VectorType(ir.IntType(8), 4 * lanes) if takes_bytes else words
        operands = [
            (e.operand(i, total), kind) for i, kind in ((2, words), (0, factor), (1, factor))
        ]
        parts = []
        for at in range(0, total.lanes, lanes):
            args = [e.ir.bitcast(e.pick(v, range(at, at + lanes)), kind) for v, kind in operands]
            parts.append(e.call(f"llvm.x86.avx512.vpdpbusd.{BYTE_DOT_BITS}", words, *args))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [e.pick(a, range(2 * a.type.count), b) for a, b in pairs]
        return e.ir.bitcast(parts[0], e.values[2].type)

    return total(unsigned, signed, total), _lowering(emit)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return a(a), _lowering(lambda e: e.lanewise("sqrt", a))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return a(a), _lowering(lambda e: e.lanewise("fabs", a))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane, and `b` where either is NaN."""
    return a(a, b), _lowering(lambda e: e.extreme("<", e.values[0], e.operand(1, a)))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater in each lane, and `b` where either is NaN."""
    return a(a, b), _lowering(lambda e: e.extreme(">", e.values[0], e.operand(1, a)))


@intrinsic
def where(_: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    vector = then if isinstance(then, Vector) else otherwise
    emit = _lowering(lambda e: e.ir.select(e.values[0], e.operand(1, vector), e.operand(2, vector)))
    return vector(mask, then, otherwise), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer, the first lane lowest."""

    def emit(e: _Emitter) -> Any:
        return e.ir.zext(e.ir.bitcast(e.values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), _lowering(emit)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.int64), _lowering(lambda e: e.ir.cttz(e.values[0], cgutils.true_bit))


@intrinsic
def total(_: Any, a: Any) -> Any:
    return a.dtype(a), _lowering(lambda e: e.fold(e.ir.fadd))


@intrinsic
def least(_: Any, a: Any) -> Any:
    return a.dtype(a), _lowering(lambda e: e.fold(lambda x, y: e.extreme("<", x, y)))


@intrinsic
def greatest(_: Any, a: Any) -> Any:
    return a.dtype(a), _lowering(lambda e: e.fold(lambda x, y: e.extreme(">", x, y)))
