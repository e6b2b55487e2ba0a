"""Registers: the vector values from which a kernel's arithmetic is built.

A register holds one number in each of a machine's lanes, and lanes run along the features. Equal
instructions give the same register, so nothing is computed twice, and only what a result needs is
ever emitted. A `Machine` says how lanes are loaded, stored and permuted; the rest is common.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearhop.errors import UnsupportedError
from nearhop.kernels.codegen.function import Function
from nearhop.kernels.dataflow import walk

ONCE, EACH_ROW, EACH_EDGE = range(3)
"""How often a register changes, which decides the loop in which it is computed."""
BOOL = np.dtype(bool)
_MAX_REGISTERS = 60_000


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Reg:
    """`code` with the names of `args` filled in: an instruction or, with no `args`, a constant.

    With no code, it is a symbol that the loop around it binds. `uniform` means that all lanes are
    equal. Python's operators emit instructions.
    """

    machine: "Machine"
    code: str
    args: tuple["Reg", ...]
    dtype: np.dtype
    level: int
    uniform: bool

    def like(self, value: Any) -> "Reg":
        return value if isinstance(value, Reg) else self.machine.constant(value, self.dtype)

    def binary(self, on_floats: str, on_signed: str, on_unsigned: str, other: Any) -> "Reg":
        op = {"f": on_floats, "i": on_signed}.get(self.dtype.kind, on_unsigned)
        code = f"{op} {self.machine.type(self.dtype)} {{0}}, {{1}}"
        return self.machine.op(code, BOOL if "cmp" in op else self.dtype, self, self.like(other))

    def call(self, intrinsic: str, *others: Any) -> "Reg":
        kind, args = self.machine.type(self.dtype), (self, *map(self.like, others))
        listed = ", ".join(f"{kind} {{{i}}}" for i in range(len(args)))
        name = f"llvm.{intrinsic}.v{self.machine.vector}{suffix(self.dtype)}"
        return self.machine.op(f"call {kind} @{name}({listed})", self.dtype, *args)

    def cast(self, op: str, dtype: Any) -> "Reg":
        dtype, kind = np.dtype(dtype), self.machine.type
        return self.machine.op(f"{op} {kind(self.dtype)} {{0}} to {kind(dtype)}", dtype, self)

    def choose(self, yes: Any, no: Any) -> "Reg":
        model = yes if isinstance(yes, Reg) else no
        flag, kind = self.machine.type(BOOL), self.machine.type(model.dtype)
        code = f"select {flag} {{0}}, {kind} {{1}}, {kind} {{2}}"
        return self.machine.op(code, model.dtype, self, model.like(yes), model.like(no))

    def __add__(self, other: Any) -> "Reg":
        # Whether a product is fused depends on these two registers alone, so a message has the
        # same bits in every kernel of as many lanes, and tied maxima are found again.
        for product, rest in ((self.like(other), self), (self, other)):
            if self.machine.fuses and product.code.startswith("fmul"):
                return product.args[0].call("fmuladd", product.args[1], rest)
        return self.binary("fadd", "add", "add", other)

    def __sub__(self, other: Any) -> "Reg":
        return self.binary("fsub", "sub", "sub", other)

    def __rsub__(self, other: Any) -> "Reg":
        return self.like(other) - self

    def __mul__(self, other: Any) -> "Reg":
        return self.binary("fmul", "mul", "mul", other)

    def __truediv__(self, other: Any) -> "Reg":
        return self.binary("fdiv", "sdiv", "udiv", other)

    def __rtruediv__(self, other: Any) -> "Reg":
        return self.like(other) / self

    def __neg__(self) -> "Reg":
        if self.dtype.kind != "f":
            return 0 - self
        return self.machine.op(f"fneg {self.machine.type(self.dtype)} {{0}}", self.dtype, self)

    def __abs__(self) -> "Reg":
        return self.call("fabs") if self.dtype.kind == "f" else (self < 0).choose(-self, self)

    def __lt__(self, other: Any) -> "Reg":
        return self.binary("fcmp olt", "icmp slt", "icmp ult", other)

    def __le__(self, other: Any) -> "Reg":
        return self.binary("fcmp ole", "icmp sle", "icmp ule", other)

    def __gt__(self, other: Any) -> "Reg":
        return self.like(other) < self

    def __ge__(self, other: Any) -> "Reg":
        return self.like(other) <= self

    def equals(self, other: Any) -> "Reg":
        return self.binary("fcmp oeq", "icmp eq", "icmp eq", other)

    def __and__(self, other: Any) -> "Reg":
        return self.binary("", "and", "and", other)

    def __or__(self, other: Any) -> "Reg":
        return self.binary("", "or", "or", other)

    def __xor__(self, other: Any) -> "Reg":
        return self.binary("", "xor", "xor", other)

    def __invert__(self) -> "Reg":
        return self ^ ~np.zeros((), self.dtype)

    def __lshift__(self, other: Any) -> "Reg":
        return self.binary("", "shl", "shl", other)

    def __rshift__(self, other: Any) -> "Reg":
        return self.binary("", "ashr", "lshr", other)


def suffix(dtype: np.dtype) -> str:
    """A type as the names of LLVM's intrinsics spell it."""
    return "i1" if dtype == BOOL else f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def scalar_type(dtype: np.dtype) -> str:
    return {"f16": "half", "f32": "float", "f64": "double"}.get(suffix(dtype), suffix(dtype))


def literal(value: np.generic) -> str:
    if value.dtype.kind == "f":  # LLVM spells a float as the bits of the equal double
        return f"{scalar_type(value.dtype)} 0x{np.float64(value).view(np.uint64):016X}"
    return f"{scalar_type(value.dtype)} {int(value)}"


class Machine(ABC):
    """Makes the registers of one kernel.

    Attributes:
        lanes: How many numbers a register holds.
        vector: How many of them one thread holds: all, on a CPU.
        fuses: Whether a sum with a product is rounded once.
    """

    lanes: int
    vector: int
    fuses = True

    def __init__(self) -> None:
        self._made: dict[Any, Reg] = {}

    def type(self, dtype: np.dtype) -> str:
        return f"<{self.vector} x {scalar_type(dtype)}>"

    def op(self, code: str, dtype: np.dtype, *args: Reg, uniform: bool | None = None) -> Reg:
        """An instruction. Unless `uniform` is given, it must treat all lanes alike."""
        key = code, args, dtype
        if key not in self._made:
            if len(self._made) > _MAX_REGISTERS:
                raise UnsupportedError("the message is too large to compile into registers")
            uniform = all(arg.uniform for arg in args) if uniform is None else uniform
            level = max((arg.level for arg in args), default=ONCE)
            self._made[key] = Reg(self, code, args, dtype, level, uniform)
        return self._made[key]

    def symbol(self, level: int, dtype: Any = np.uint8, uniform: bool = False) -> Reg:
        """A pointer, or a register of type `dtype`, that the surrounding loop will supply."""
        return Reg(self, "", (), np.dtype(dtype), level, uniform)

    def constant(self, value: Any, dtype: np.dtype) -> Reg:
        """`value` in every lane."""
        return self.op(f"splat ({literal(np.asarray(value).astype(dtype).flat[0])})", dtype)

    @abstractmethod
    def constants(self, values: np.ndarray) -> Reg:
        """`values` in the first lanes."""

    @abstractmethod
    def load(self, pointer: Reg, start: int, count: int, dtype: np.dtype) -> Reg:
        """Elements `start:start + count` at `pointer` in the first lanes, touching no others."""

    @abstractmethod
    def store(
        self, function: Function, address: str, value: str, count: int, dtype: np.dtype
    ) -> None:
        """Write the first `count` lanes of the register named `value` at `address`."""

    @abstractmethod
    def permute(self, sources: Sequence[tuple[Reg, int]]) -> Reg:
        """A register whose first lanes are the given (register, lane) pairs."""


class Scope:
    """The names of the registers that have been computed at one point of a function."""

    def __init__(self, function: Function, names: dict[Reg, str] | None = None) -> None:
        self.function, self.names = function, dict(names or {})

    def inner(self, bound: dict[Reg, str]) -> "Scope":
        return Scope(self.function, self.names | bound)

    def compute(self, roots: Iterable[Reg], level: int = EACH_EDGE) -> None:
        """Emit what `roots` need, leaving out registers that change more often than `level`."""
        for reg in walk(roots, self.names.__contains__):
            if reg not in self.names and reg.level <= level:
                code = reg.code.format(*(self.names[arg] for arg in reg.args))
                self.names[reg] = self.function.let(code) if reg.args else code

    def __getitem__(self, reg: Reg) -> str:
        self.compute([reg])
        return self.names[reg]
