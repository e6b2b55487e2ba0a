"""JAX's element-wise primitives on registers: a table of rules, with XLA's edge cases."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nearhop.kernels.codegen import transcendental as functions
from nearhop.kernels.codegen.registers import BOOL, Reg, suffix
from nearhop.kernels.dataflow import Node


def convert(x: Reg, dtype: np.dtype) -> Reg:
    old, new = x.dtype, np.dtype(dtype)
    if old == new:
        return x
    if new == BOOL:
        return ~x.equals(0)
    if old.kind == "f" and new.kind != "f":  # saturating, and NaN gives 0
        machine, sign = x.machine, "s" if new.kind == "i" else "u"
        name = f"llvm.fpto{sign}i.sat.v{machine.vector}{suffix(new)}.v{machine.vector}{suffix(old)}"
        return machine.op(f"call {machine.type(new)} @{name}({machine.type(old)} {{0}})", new, x)
    if new.kind == "f":
        wider = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        return x.cast({"f": wider, "i": "sitofp"}.get(old.kind, "uitofp"), new)
    if old == BOOL or new.itemsize > old.itemsize:
        return x.cast("sext" if old.kind == "i" else "zext", new)
    return x.cast("trunc" if new.itemsize < old.itemsize else "bitcast", new)


def maximum(a: Reg, b: Reg) -> Reg:
    return _extreme(operator.gt, a, b)


def minimum(a: Reg, b: Reg) -> Reg:
    return _extreme(operator.lt, a, b)


def _extreme(beats: Callable[[Reg, Reg], Reg], a: Reg, b: Reg) -> Reg:
    """NaN if either is. The choice alone passes on a NaN in `b`, so a constant goes first."""
    a, b = (a, b) if b.args or not b.code else (b, a)
    chosen = beats(a, b).choose(a, b)
    return a.equals(a).choose(chosen, a) if a.dtype.kind == "f" else chosen  # LLVM folds constants


def _safe_divisor(a: Reg, b: Reg) -> Reg:
    """Integer division traps on these, also in lanes that hold no data."""
    overflows = a.equals(np.iinfo(a.dtype).min) & b.equals(-1)
    return ((b.equals(0) | overflows) if a.dtype.kind == "i" else b.equals(0)).choose(1, b)


def _divide(a: Reg, b: Reg) -> Reg:
    return a / b if a.dtype.kind == "f" else b.equals(0).choose(-1, a / _safe_divisor(a, b))


def _remainder(a: Reg, b: Reg) -> Reg:
    if a.dtype.kind == "f":
        return functions.remainder(a, b)
    return b.equals(0).choose(a, a.binary("", "srem", "urem", _safe_divisor(a, b)))


def _shift(op: str) -> Callable[[Reg, Reg], Reg]:
    def rule(a: Reg, b: Reg) -> Reg:
        last = 8 * a.dtype.itemsize - 1
        within = b.binary("", "icmp ule", "icmp ule", last)
        shifted = a.binary("", op, op, within.choose(b, last))
        return shifted if op == "ashr" else within.choose(shifted, 0)

    return rule


def _integer_power(x: Reg, n: int) -> Reg:
    if n < 2:
        return x if n == 1 else x.like(1) if n == 0 else 1 / _integer_power(x, -n)
    half = _integer_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _select(which: Reg, *cases: Reg) -> Reg:
    result = cases[0]
    for i, case in enumerate(cases[1:], 1):
        result = (which if which.dtype == BOOL else which >= i).choose(case, result)
    return result


def _cosine_of_arcsine(x: Reg) -> Reg:
    return ((1 - x) * (x + 1)).call("sqrt")


RULES: dict[str, Callable[..., Reg]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "div": _divide,
    "rem": _remainder,
    "neg": operator.neg,
    "abs": abs,
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, x)),
    "max": maximum,
    "min": minimum,
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "square": lambda x: x * x,
    "fma": lambda a, b, c: a.call("fma", b, c),
    "fmuladd": lambda a, b, c: a * b + c,
    "polynomial": lambda x, *coefficients: functions.polynomial(x, coefficients),
    "eq": Reg.equals,
    "ne": lambda a, b: ~a.equals(b),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "is_finite": lambda x: abs(x) < np.inf,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": _shift("shl"),
    "shift_right_logical": _shift("lshr"),
    "shift_right_arithmetic": _shift("ashr"),
    "select_n": _select,
    "floor": lambda x: x.call("floor"),
    "ceil": lambda x: x.call("ceil"),
    "sqrt": lambda x: x.call("sqrt"),
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "pow": lambda x, y: functions.power(x, convert(y, x.dtype)),
    "exp2": lambda x: functions.power(x.like(2), x),
    "log2": lambda x: functions.log(x) * (1 / math.log(2)),
    "exp2m1": lambda x: functions.expm1(x * math.log(2)),
    "log2p1": lambda x: functions.log1p(x) * (1 / math.log(2)),
    "tan": lambda x: functions.sin(x) / functions.cos(x),
    "atan": lambda x: functions.atan2(x, x.like(1)),
    "asin": lambda x: functions.atan2(x, _cosine_of_arcsine(x)),
    "acos": lambda x: functions.atan2(_cosine_of_arcsine(x), x),
    "one_minus_square": lambda x: (1 - x) * (x + 1),
    **{
        name: getattr(functions, name)
        for name in (
            *("exp", "expm1", "log", "log1p", "logistic", "erf", "erfc"),
            *("sin", "cos", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt"),
        )
    },
}

_WITH_NODE: dict[str, Callable[..., Reg]] = {
    "convert_element_type": lambda node, x: convert(x, node.dtype),
    "bitcast_convert_type": lambda node, x: x.cast("bitcast", node.dtype),
    "integer_pow": lambda node, x: _integer_power(x, node.params["y"]),
    "round": lambda node, x: x.call("roundeven" if node.params["rounding_method"] else "round"),
    "mul": lambda node, a, b: convert(a, node.dtype) * convert(b, node.dtype),
}


def rule_for(node: Node) -> Callable[..., Reg] | None:
    """The function from one register of each of `node`'s arguments to one of its own."""
    if node.op == "bitcast_convert_type" and node.shape != node.args[0].shape:
        return None

    def with_node(*args: Any) -> Reg:
        return _WITH_NODE[node.op](node, *args)

    return with_node if node.op in _WITH_NODE else RULES.get(node.op)
