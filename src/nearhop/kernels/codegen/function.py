"""LLVM functions as text, with structured control flow and 64-bit index arithmetic."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Union

Operand = Union["Int", int]


@dataclass(frozen=True)
class Int:
    """An unsigned i64 (or, from a comparison, an i1). Arithmetic on it emits instructions."""

    function: "Function"
    name: str

    def __str__(self) -> str:
        return self.name

    def _binary(self, op: str, other: Operand, kind: str = "i64") -> "Int":
        return self.function.int(f"{op} {kind} {self}, {other}")

    def __add__(self, other: Operand) -> "Int":
        return self._binary("add", other)

    def __sub__(self, other: Operand) -> "Int":
        return self._binary("sub", other)

    def __mul__(self, other: Operand) -> "Int":
        return self._binary("mul", other)

    def __floordiv__(self, other: Operand) -> "Int":
        return self._binary("udiv", other)

    def __mod__(self, other: Operand) -> "Int":
        return self._binary("urem", other)

    def __lt__(self, other: Operand) -> "Int":
        return self._binary("icmp ult", other)

    def equals(self, other: Operand) -> "Int":
        return self._binary("icmp eq", other)

    def __and__(self, other: "Int") -> "Int":
        return self._binary("and", other, "i1")

    def __invert__(self) -> "Int":
        return self._binary("xor", 1, "i1")

    def choose(self, yes: Operand, no: Operand) -> "Int":
        return self.function.int(f"select i1 {self}, i64 {yes}, i64 {no}")

    def at_most(self, limit: Operand) -> "Int":
        return self.function.int(f"call i64 @llvm.umin.i64(i64 {self}, i64 {limit})")

    def at_least(self, limit: Operand) -> "Int":
        return self.function.int(f"call i64 @llvm.umax.i64(i64 {self}, i64 {limit})")


class Function:
    """Collects one function's instructions. Mutable values are stack slots, which LLVM promotes."""

    def __init__(self, signature: str) -> None:
        self._head, self._body, self._count = [f"define {signature} {{"], [""], 0

    def __str__(self) -> str:
        return "\n".join([*self._head, *self._body, "ret void", "}"])

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, instruction: str) -> None:
        self._body.append(instruction)

    def let(self, instruction: str) -> str:
        name = "%" + self._fresh()
        self._body.append(f"{name} = {instruction}")
        return name

    def int(self, instruction: str) -> Int:
        return Int(self, self.let(instruction))

    def slot(self, kind: str) -> str:
        name = "%" + self._fresh()
        self._head.append(f"{name} = alloca {kind}")
        return name

    def offset(self, pointer: str, size: Operand) -> str:
        """`pointer` advanced by `size` bytes."""
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {size}")

    def prefetch(self, address: str, soon: bool = True) -> None:
        """Start to bring a line in, to the nearest cache if `soon`. A bad address does nothing."""
        self.do(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 {2 + soon}, i32 1)")

    def read_index(self, pointer: str, index: Operand) -> Int:
        """Entry `index` of an int32 array. A negative number is read as one of 2**31 or more."""
        address = self.let(f"getelementptr i32, ptr {pointer}, i64 {index}")
        return self.int(f"zext i32 {self.let(f'load i32, ptr {address}')} to i64")

    @contextmanager
    def when(self, condition: Int) -> Iterator[None]:
        then, end = self._fresh(), self._fresh()
        self.do(f"br i1 {condition}, label %{then}, label %{end}\n{then}:")
        yield
        self.do(f"br label %{end}\n{end}:")

    @contextmanager
    def count(
        self,
        start: Operand,
        go_on: Callable[[Int], Int],
        after: Callable[[Int], Int] = lambda index: index + 1,
    ) -> Iterator[Int]:
        """for (i = start; go_on(i); i = after(i))"""
        counter, test, body, end = self.slot("i64"), self._fresh(), self._fresh(), self._fresh()
        self.do(f"store i64 {start}, ptr {counter}\nbr label %{test}\n{test}:")
        index = self.int(f"load i64, ptr {counter}")
        self.do(f"br i1 {go_on(index)}, label %{body}, label %{end}\n{body}:")
        yield index
        self.do(f"store i64 {after(index)}, ptr {counter}\nbr label %{test}\n{end}:")


_INTRINSIC = re.compile(r"call (.+?) (@llvm\.[\w.]+)\((.*)\)")
_ARGUMENT_TYPE = re.compile(r"(?:^|, )(<\d+ x \w+>|\w+)")


def module(*parts: object) -> str:
    """Join functions and other text, and declare the intrinsics that they call."""
    text = "\n".join(map(str, parts))
    calls = {name: (result, args) for result, name, args in _INTRINSIC.findall(text)}
    declarations = []
    for name, (result, args) in calls.items():
        without_vector_constants = re.sub(r"<[a-z][^>]*>", "_", args)
        kinds = ", ".join(_ARGUMENT_TYPE.findall(without_vector_constants))
        declarations.append(f"declare {result} {name}({kinds})")
    return "\n".join([text, *declarations])
