"""Compiles a user's function so that storing a fraction in an array of integers raises.

Numba, like NumPy, drops the fraction in `state[0] += 0.5` if `state` holds integers. Where fastml
chose that type from a first value, the user never asked for it. Nothing is left to see once the
function has returned, so a compiler pass puts a check before each store. A check is empty unless
the array holds integers and the value is a float, so other code runs as fast as before.
"""

from functools import lru_cache
from inspect import ismodule
from typing import Any

import numpy as np
from numba import jit, njit, types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.untyped_passes import LiteralUnroll
from numba.extending import is_jitted, overload

FLOATS_CURE = (
    "The state holds integers because its first value did; if it may have fractions, write that "
    "value with floats, as in (0.0, 0.0)."
)
_DROPPED = (
    f"A fraction was stored in an array of integers, which would drop it. {FLOATS_CURE} To drop "
    "a fraction on purpose, use int()."
)


@lru_cache(maxsize=128)
def refusing_truncation(function: Any) -> Any:
    """A Numba function compiled anew with the checks, as are the Numba functions that it calls."""
    declared = None if function._can_compile else function.nopython_signatures
    options = function.targetoptions | {"locals": function.locals, "pipeline_class": _Compiler}
    return jit(declared, **options)(function.py_func)


class _Compiler(CompilerBase):
    def define_pipelines(self) -> list:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_CheckStores, LiteralUnroll)  # inner functions are inlined by then
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckStores(FunctionPass):
    _name = "fastml_check_stores"

    def __init__(self) -> None:  # abstract in the base class
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        code._definitions = build_definitions(code.blocks)
        for block in code.blocks.values():
            body = []
            for statement in block.body:
                if variables := _stored(statement, code):
                    body += _check_call(block.scope, statement.loc, variables)
                elif isinstance(statement, ir.Assign):
                    _redirect_helper(statement, code)
                body.append(statement)
            block.body = body
        code._definitions = build_definitions(code.blocks)
        return True


def _stored(statement: Any, code: Any) -> list:
    """The variables a and b of `a[i] = b` or `a.fill(b)`. Numba itself refuses `a += 0.5`."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        return [statement.target, statement.value]
    if isinstance(statement, ir.Assign) and _is(call := statement.value, "call") and call.args:
        method = guard(get_definition, code, call.func)
        if _is(method, "getattr") and method.attr == "fill":
            return [method.value, call.args[0]]
    return []


def _redirect_helper(assignment: Any, code: Any) -> None:
    """If this looks up a Numba function, have it find the checked one."""
    source = assignment.value
    found = _constant(source)
    if _is(source, "getattr"):
        owner = _constant(guard(get_definition, code, source.value))
        found = getattr(owner, source.attr, None) if ismodule(owner) else None
    if is_jitted(found):
        assignment.value = ir.Global(found.__name__, refusing_truncation(found), assignment.loc)


def _constant(value: Any) -> Any:
    return value.value if isinstance(value, ir.Global | ir.FreeVar) else None


def _is(value: Any, operation: str) -> bool:
    return isinstance(value, ir.Expr) and value.op == operation


def _check_call(scope: Any, place: Any, variables: list) -> list:
    callee, result = scope.redefine("$check", place), scope.redefine("$checked", place)
    return [
        ir.Assign(ir.Global("check", _check_store, place), callee, place),
        ir.Assign(ir.Expr.call(callee, variables, (), place), result, place),
    ]


def _may_truncate(target: Any, value: Any) -> bool:
    array = target.array_type if isinstance(target, types.NumpyFlatType) else target
    integers = isinstance(array, types.Array) and isinstance(array.dtype, types.Integer)
    return integers and isinstance(getattr(value, "dtype", value), types.Float)


def _check_store(target: Any, value: Any) -> None:
    """Raise if `target` holds integers and `value` has a fraction."""


@overload(_check_store, strict=False)
def _check_store_by_type(target: Any, value: Any) -> Any:
    def number(target: Any, value: Any) -> Any:
        _require_whole(value)

    def several(target: Any, value: Any) -> Any:
        for item in np.asarray(value).flat:
            _require_whole(item)

    if not _may_truncate(target, value):
        return lambda target, value: None
    return number if isinstance(value, types.Float) else several


@njit
def _require_whole(value: float) -> None:
    if value % 1 != 0:  # true of NaN and infinity too
        raise ValueError(_DROPPED)
